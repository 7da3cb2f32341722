"""How well the body fits: its outline, its joints in 2D, and its joints in 3D.

    .venv/bin/python benchmarks/fit_quality.py FOLDER

FOLDER holds `photos/*.jpg`, and `coco/` with pictures and their `annotations.json`.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
import roma
import torch
from torch import Tensor

from geometry import NETWORKS, UNCHANGED_SHAPE, avatars_in, read

# isort: split
from diffbody_ops.body.skeleton import BODY_JOINTS
from diffbody_ops.editing.canvas import extend_canvas
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.fitting.fit import FitSettings, fit_body
from diffbody_ops.perception.choice import choose_person
from diffbody_ops.perception.keypoints import COCO_POINTS, Point
from diffbody_ops.perception.people import look_closer
from diffbody_ops.rendering.render import render
from diffbody_ops.texture.avatar import Avatar

KNOWN_POSES = (("stride", 0), ("stride", 50), ("wave", -30), ("hands_on_hips", 20), ("a_pose", -45))


def aligned_error_mm(found: Tensor, true: Tensor) -> float:
    """The mean distance of the joints after the best similarity transform (PA-MPJPE)."""
    turn, shift, scale = roma.rigid_points_registration(found, true, compute_scaling=True)
    return 1000 * float((scale * found @ turn.T + shift - true).norm(dim=1).mean())


def errors_in_known_poses(avatar: Avatar) -> list[float]:
    errors = []
    for preset, degrees in KNOWN_POSES:
        standing = edit(avatar, UNCHANGED_SHAPE, PoseEdit("standing"))
        [posed] = extend_canvas(
            [edit(standing, UNCHANGED_SHAPE, PoseEdit(preset, turn_degrees=degrees))]
        )
        true = posed.body.model.bones(posed.shape, posed.pose).positions
        found = fit_body(render(posed).image, NETWORKS).bones.positions
        errors.append(aligned_error_mm(found[BODY_JOINTS], true[BODY_JOINTS]))
    return errors


def against_coco(folder: Path) -> None:
    """Errors of the labelled joints, over the root of the area of the person's box."""
    data = json.loads((folder / "annotations.json").read_bytes())
    errors = []
    for picture in data["images"]:
        photo = read(folder / picture["file_name"])
        labelled = [
            a for a in data["annotations"] if a["image_id"] == picture["id"] and a["num_keypoints"]
        ]
        for number, sighting in enumerate(choose_person(photo, NETWORKS, 0, None, ()).sightings, 1):
            assert sighting is not None
            network = look_closer(photo, sighting, NETWORKS).keypoints.points[:, :2]
            body = fit_body(photo, NETWORKS, FitSettings(person=number))
            fitted = body.camera.project(body.model.posed_landmarks(body.shape, body.pose))
            matches = []
            for label in labelled:
                true, side = (
                    torch.tensor(label["keypoints"]).view(17, 3),
                    np.sqrt(np.prod(label["bbox"][2:])),
                )
                apart = [
                    (p[list(COCO_POINTS)] - true[:, :2]).norm(dim=1)[true[:, 2] > 0]
                    for p in (network, fitted)
                ]
                matches.append([float(one.mean() / side) for one in apart])
            errors.append(min(matches))
    network_error, fit_error = 100 * np.mean(errors, 0)
    print(f"COCO joints, {len(errors)} people: network {network_error:.2f}%, fit {fit_error:.2f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    against_coco(folder / "coco")
    overlaps, errors = [], []
    for name, avatar in avatars_in(folder / "photos"):
        overlaps.append(avatar.body.silhouette_iou)
        whole = avatar.body.keypoints.found[[Point.LEFT_ANKLE, Point.RIGHT_ANKLE]].all()
        own = (
            errors_in_known_poses(avatar)
            if whole and len(avatar.body.observation.people) == 1
            else []
        )
        errors += own
        print(f"{name}: IoU {overlaps[-1]:.3f}", *(f"{error:.0f} mm" for error in own), sep=", ")
    print(
        f"Silhouette IoU, {len(overlaps)} photos: "
        f"median {np.median(overlaps):.3f}, worst {min(overlaps):.3f}"
    )
    print(
        f"3D joints, {len(errors)} renders: "
        f"mean {np.mean(errors):.0f} mm, median {np.median(errors):.0f} mm"
    )


if __name__ == "__main__":
    main()
