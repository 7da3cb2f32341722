"""The inputs of Edit Pose and Shape that give a pose. Imported on first use."""

from __future__ import annotations

from functools import cache
from typing import Any

from ..diffbody_ops.core.errors import DiffBodyError, NetworkFileError
from ..diffbody_ops.fitting.body import Body
from ..diffbody_ops.fitting.fit import Evidence, FitSettings
from ..diffbody_ops.options import Values
from ..diffbody_ops.perception.pose_files import as_poses, read_frames, read_json
from ..diffbody_ops.perception.skeleton_picture import read_skeleton_picture
from ..diffbody_ops.steps import TakenPose, fit_photo
from .convert import flattened, naming_item, to_frames
from .host.models import host_models
from .host.progress import check_cancel
from .items import Nobody, check_alone, members

SOURCES = ("pose_body", "pose_keypoints", "pose_skeleton", "pose_json")


def pose_lists(lists: dict[str, list[Any]]) -> dict[str, list[Any] | None]:
    """Each of SOURCES, as a list with an item for each pose, or None."""
    first = lists["avatar"][0]
    size = first.frame.size if isinstance(first, Nobody) else members(first)[0].body.camera.size
    poses: dict[str, list[Any] | None] = {
        "pose_body": flattened(lists.get("pose_body"), lambda body: [body]),
        "pose_keypoints": flattened(
            lists.get("pose_keypoints"), lambda k: as_poses(read_frames(k, size), size)
        ),
        "pose_skeleton": flattened(
            lists.get("pose_skeleton"), lambda batch: to_frames(batch, "pose_skeleton")
        ),
        "pose_json": flattened(
            lists["pose_json"],
            lambda text: as_poses(read_json(text, size), size) if text.strip() else [],
        ),
    }
    given = [f"`{name}`" for name in SOURCES if poses[name]]
    if len(given) > 1:
        raise DiffBodyError(f"The pose comes from both {' and '.join(given)}. Keep one of them.")
    return poses


def take_poses(items: list[Values]) -> tuple[list[TakenPose], list[list[str]]]:
    """Each item's pose, and its notes. A frame that gives none stops the run only if all do."""
    refit, read = cache(_refit), cache(read_skeleton_picture)

    def take(item: Values) -> TakenPose:
        body, number = item["pose_body"], item["pose_person"]
        if isinstance(body, Nobody):
            return TakenPose.among([], number)
        if body is not None:
            check_alone(body)
            same = number in (0, body.observation.index + 1)
            return TakenPose.of_body(body if same else refit(body, number))
        if item["pose_skeleton"] is not None:
            return TakenPose.among(read(item["pose_skeleton"].image), number)
        people = item["pose_keypoints"] if item["pose_json"] is None else item["pose_json"]
        return TakenPose() if people is None else TakenPose.among(people, number)

    taken, faults = [], {}
    for index, item in enumerate(items):
        check_cancel()
        try:
            taken.append(take(item))
        except NetworkFileError:
            raise
        except DiffBodyError as error:
            taken.append(TakenPose())
            faults[index] = str(error)
    if len(faults) == len(items):
        with naming_item("Edit", 0, len(items)):
            raise DiffBodyError(faults[0])
    return taken, [
        [f"Kept its own pose. {faults[i]}"] if i in faults else [] for i in range(len(items))
    ]


def _refit(body: Body, number: int) -> Body:
    """Another person of the same photo."""
    TakenPose.among(body.observation.people, number)  # refuses a number that nobody has
    settings = FitSettings(model=body.model, person=number)
    return fit_photo(body.photo, body.alpha, host_models(), settings, Evidence(), check_cancel)
