"""A drawn figure whose every side is known."""

import torch

from diffbody_ops.body.facts import Facts
from diffbody_ops.body.skeleton import Joint, Part
from diffbody_ops.core.pixels import resize
from diffbody_ops.core.raster import rasterise, vertex_normals
from diffbody_ops.fitting.fit import Evidence, FitSettings, fit_body
from known_poses import MODEL, figure_in, keypoints_of

SHIRT, TROUSERS, SKIN = torch.tensor([[0.7, 0.1, 0.1], [0.1, 0.2, 0.6], [0.85, 0.65, 0.55]])


def fitted_mannequin(models, pose, size, badge=None, light=1.0):
    """Drawn at twice the size, for a soft outline. `badge` is a colour, and 1 or -1 for a side."""
    figure = figure_in(pose, (2 * size[0], 2 * size[1]))
    colours = torch.where(figure.vertices[:, 1:2] < pose.position[1], SHIRT, TROUSERS)
    colours[MODEL.parts >= Part.RIGHT_UPPER_ARM] *= 0.95
    bare = torch.tensor([Part.HEAD, Part.LEFT_HAND, Part.RIGHT_HAND])
    colours[torch.isin(MODEL.parts, bare)] = SKIN
    if badge:
        offsets = MODEL.surface.template - MODEL.joints.template[Joint.SPINE3]
        colours[(offsets[:, :2].norm(dim=1) < 0.06) & (offsets[:, 2] * badge[1] > 0)] = badge[0]
    shade = light * (0.8 - 0.2 * vertex_normals(figure.vertices, figure.faces)[:, 2:])
    points = figure.camera.project(figure.vertices)
    drawn = rasterise(points, figure.vertices[:, 2], figure.faces, figure.camera.size)
    photo = resize(drawn.scatter(drawn.gather(colours * shade), 1), size)
    evidence = Evidence(resize(drawn.covered.float(), size), [keypoints_of(pose, size)])
    return fit_body(photo, models, FitSettings(facts=Facts(169.5, 70.5)), evidence)
