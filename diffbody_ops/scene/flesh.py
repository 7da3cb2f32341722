"""What a change of weight does inside the outline: most fat goes toward the lens."""

from __future__ import annotations

import numpy as np
import torch
from scipy.interpolate import RBFInterpolator
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import ARM_JOINTS, Joint, Part
from ..core.pixels import Grid, blur, centres, depth_in, ramp, sample, spread
from ..core.raster import Fragments, rasterise
from ..fitting.body import Body
from ..perception.items import Item
from ..perception.keypoints import FACE
from ..texture.avatar import Avatar, Texture
from ..texture.form import bare_faces
from ..texture.once import once
from ..texture.pieces import Piece

CELLS_PER_M = 100
SPAN_M = 0.022  # cloth spans the body's forms by this much
# Cloth over a swelling is stretched, so its print is magnified, and it is carried down.
LENS_M, SAG = 0.045, 0.4  # for each unit of slope, and for each of depth
FACE_M = (0.13, 0.22)  # and toward the head, whose chin it would push up
RIM_M = 0.06  # toward the outline both fade, since that is the survey's to say

# The power of weight by which the face widens at each point from the ear down to the chin. The
# survey has 0.14 at the cheekbones and 0.2 under the jaw; the cheek between them is all fat.
JAW_POWERS = torch.tensor([0.11, 0.16, 0.24, 0.3, 0.31, 0.3, 0.29, 0.29, 0.29])
MOUTH_POWER, NOSE_POWER = 0.04, 0.05
LEAN_FACE = 0.6  # a face loses this share of what it would gain, since it soon comes to the bone
FACE_REACH_M = 0.05


@once
def _front(texture: Texture) -> tuple[Grid, Fragments, Tensor, Tensor]:
    """A coarse grid, the bare trunk and legs on it, their inside, and each vertex's way to us."""
    body, cutout, pieces = texture.body, texture.cutout, texture.pieces
    grid = Grid.over(cutout.grid.box, cutout.grid.scale * CELLS_PER_M / cutout.cells_per_m)
    model, cells = body.model, grid.to_cells(body.camera.project(body.vertices))
    drawn = rasterise(cells, body.vertices[:, 2], bare_faces(body), grid.size)
    own = (pieces.piece == Piece.CORE) & (pieces.items != Item.CARRIED) & (cutout.alpha > 0.5)
    inside = ramp(depth_in(grid.take_from(cutout.grid, own.float()) > 0.5) / CELLS_PER_M, 0, RIM_M)
    toward = (
        -model.surface.weights @ body.bones.rotations[:, 2] * (model.parts != Part.HEAD)[:, None]
    )
    toward *= 1 - model.surface.weights[:, [arm[0] for arm in ARM_JOINTS]].sum(1, keepdim=True)
    return grid, drawn, blur(inside, 1.5), toward


@once
def swelling(avatar: Avatar) -> tuple[Grid, Tensor, Tensor]:
    """A coarse grid of the photo, how many metres the trunk's front comes nearer, and its inside.

    The last is 0 on the outline and on whatever lies over the trunk, and 1 well within.
    """
    body, model, (grid, drawn, inside, toward) = (
        avatar.body,
        avatar.body.model,
        _front(avatar.texture),
    )
    # Growth in height is no swelling, so the change is taken against the skeleton's own.
    rest = model.surface.at(avatar.shape) - model.surface.at(body.shape)
    rest = rest - model.surface.weights @ (
        model.joints.at(avatar.shape) - model.joints.at(body.shape)
    )
    nearer = drawn.interpolate((toward * rest).sum(1, keepdim=True))
    depth_m = spread(nearer, drawn.covered.float())[..., 0]
    return grid, blur(depth_m.contiguous(), SPAN_M * CELLS_PER_M), inside


def bulge_px(avatar: Avatar, nodes_px: Tensor) -> Tensor:
    """The (N, 2) motion of print, hems and waistbands over a belly and a bust that have grown."""
    grid, depth_m, inside = swelling(avatar)
    broad = blur(depth_m, 0.03 * CELLS_PER_M)
    slope = torch.stack(torch.gradient(broad)[::-1], -1) * CELLS_PER_M
    own = (broad - blur(broad, 0.15 * CELLS_PER_M)).maximum(0.3 * broad.clamp(max=0))
    motion_m = -LENS_M * slope + SAG * own[..., None] * torch.tensor([0, 1])
    motion = motion_m * inside[..., None] * CELLS_PER_M / grid.scale
    head = grid.to_cells(avatar.body.camera.project(avatar.body.bones.positions[Joint.HEAD]))
    motion *= ramp((centres(grid.size) - head).norm(dim=-1, keepdim=True) / CELLS_PER_M, *FACE_M)
    return torch.cat(
        [sample(motion, some[None], 0)[0] for some in grid.to_cells(nodes_px).split(30_000)]
    )


def face_marks(body: Body) -> Tensor | None:
    """The (68, 2) pixels of the face's landmarks, if the photo shows them."""
    keypoints = body.keypoints
    return (
        keypoints.points[FACE][:68, :2] if keypoints.found[FACE][:68].float().mean() > 0.8 else None
    )


def fuller_face_px(avatar: Avatar, marks: Tensor, nodes_px: Tensor) -> Tensor:
    """The (N, 2) motion that fills the cheeks and the jaw, and leaves the features their size."""
    cutout, gain = avatar.texture.cutout, avatar.flesh.face
    gain = max(gain, LEAN_FACE * gain)
    px_per_m, jaw = cutout.cells_per_m / cutout.grid.scale, marks[:17]
    down = normalize(jaw[8] - marks[27], dim=0)
    outward = normalize(torch.gradient(jaw, dim=0)[0].flip(1) * torch.tensor([-1, 1]), dim=1)
    outward = outward * ((jaw - marks[30]) * outward).sum(1, keepdim=True).sign()
    half = (jaw[0] - jaw[16]).norm() / 2
    powers = torch.cat([JAW_POWERS, JAW_POWERS[:-1].flip(0)])[:, None]
    steps = outward * half * (powers * gain).expm1() * (1 - 0.25 * (outward @ down)[:, None].abs())

    def widened(points: Tensor, power: float) -> Tensor:
        offsets = points - points.mean(0)
        return (offsets - (offsets @ down)[:, None] * down) * power * gain

    reach = FACE_REACH_M * px_per_m
    still = torch.cat(
        [marks[[19, 24, 27, 30, 36, 39, 42, 45]], (marks[27] - 1.2 * half * down)[None]]
    )
    nose, mouth = marks[[31, 35]], marks[[48, 51, 54, 57]]
    places = [jaw, jaw[::2] + reach * outward[::2], still, nose, mouth]
    moves = [
        steps,
        0.25 * steps[::2],
        0 * still,
        widened(nose, NOSE_POWER),
        widened(mouth, MOUTH_POWER),
    ]
    spline = RBFInterpolator(
        (torch.cat(places) / half).numpy(), torch.cat(moves).numpy(), smoothing=0.003
    )
    apart = torch.cdist(nodes_px, marks).amin(1)
    near, motion = apart < 2 * reach, torch.zeros_like(nodes_px)
    motion[near] = torch.from_numpy(spline((nodes_px[near] / half).numpy()).astype(np.float32))
    return motion * ramp(apart, 2 * reach, 0.8 * reach)[:, None]
