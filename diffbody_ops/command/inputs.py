"""The files that a run's flags name."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .. import options, steps
from ..core.errors import DiffBodyError
from ..core.limits import MAX_CHART_BYTES
from ..core.text import decoded
from ..core.weights import default_models
from ..sizes.chart import Chart, read_chart
from .outputs import kind_of
from .picture import Picture
from .poses import PoseFiles, PoseJson
from .reading import PICTURE_SUFFIXES, read_bytes, read_picture
from .variants import crossed

FILE_FLAGS = (
    "person_mask",
    "keypoints",
    "background",
    "carried_mask",
    "keep_mask",
    "protect_mask",
    "items_from",
    "size_chart",
)


class Inputs:
    """All that the photos of a run share. Making it checks the flags, and reads no photo."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        people = options.chosen_people(vars(arguments))
        if people is None or len(people) > 1:
            flags = vars(arguments) | {"placement": arguments.placement == "target"}
            options.check_for_one(flags, "carried_mask", "items_from", "placement", "also")
        options.chosen_people({"person": 0, "people": arguments.also_person})
        if arguments.also_person and not arguments.also:
            raise DiffBodyError("`also_person` chooses among the views of `also`. Give that too.")
        self.kind = kind_of(arguments.out, arguments.format)
        if self.kind == "GLB" and (people is None or len(people) > 1):
            raise DiffBodyError("A GLB is of one person, and several are chosen. Choose one.")
        self.models = default_models()
        self.settings = steps.fit_settings(vars(arguments), self.models.folder / "smplx")
        if arguments.pose_from and arguments.pose != "keep":
            raise DiffBodyError("Both --pose and --pose-from give a pose. Keep one of them.")
        self.poses = PoseFiles(self.models, replace(self.settings, person=arguments.pose_person))
        # A folder of WebPs has a picture for each pose, as one of PNGs has.
        takes_clips = self.kind in ("MP4", "GLB") or kind_of(arguments.out, None) == "WEBP"
        self.faults: list[str] = []
        """Of pose files, which fail alone."""
        for path in arguments.pose_from:
            try:
                self.poses.add(path, takes_clips)
            except (DiffBodyError, OSError) as error:
                self.faults.append(f"{path}: {error}")

        if self.kind == "MP4" and (
            not arguments.pose_from or set(self.poses.names) - set(self.poses.clips)
        ):
            raise DiffBodyError(
                "An MP4 needs a clip. Give `pose_from` a video, or JSON with several frames."
            )
        for name in ("masks", "sheet") if self.poses.clips or self.kind == "GLB" else ():
            if vars(arguments)[name]:
                raise DiffBodyError(f"`{name}` is for pictures, not clips or GLBs. Leave it out.")
        self.chart = _chart(arguments.size_chart)
        poses = self.poses.names if arguments.pose_from else [None]
        sizes = self.chart.sizes if self.chart else [None]
        self.variants = list(crossed(vars(arguments), poses, sizes))
        for variant in self.variants:
            steps.Request.of(variant.values, size=variant.size)

        with _naming(arguments.keypoints):
            self.keypoints = PoseJson(arguments.keypoints) if arguments.keypoints else None
        self.background = _picture(arguments.background)
        self.person_mask = _picture(arguments.person_mask, is_mask=True)
        self.carried_mask = _picture(arguments.carried_mask, is_mask=True)
        self.keep_mask = _picture(arguments.keep_mask, is_mask=True)
        self.protect_mask = _picture(arguments.protect_mask, is_mask=True)
        self.items = _picture(arguments.items_from, is_mask=True)

    @property
    def paths(self) -> list[Path]:
        named = (vars(self.arguments)[flag] for flag in FILE_FLAGS)
        return [*self.arguments.pose_from, *self.arguments.also, *filter(None, named)]

    def check_count(self, photos: int) -> None:
        if self.keypoints and self.keypoints.count not in (1, photos):
            raise DiffBodyError(
                f"{self.arguments.keypoints}: It has {self.keypoints.count} frames for {photos} "
                "photos. Give `keypoints` one frame, or one for each photo, in their order."
            )
        if self.arguments.also and photos > 1:
            raise DiffBodyError("`also` has more views for one photo. Give only that photo.")
        if self.items and photos > 1:
            raise DiffBodyError("`items_from` is the map of one photo. Give only that photo.")


def with_absolute_paths(arguments: Namespace) -> Namespace:
    """For workers, whose current folder is another."""
    flags = vars(arguments)
    files = {name: flags[name].absolute() for name in FILE_FLAGS if flags[name]}
    lists = {
        name: [path.absolute() for path in flags[name]] for name in ("photos", "pose_from", "also")
    }
    out = os.path.join(Path.cwd(), flags["out"])  # noqa: PTH118 - a slash at its end must stay
    return Namespace(**flags | files | lists | {"out": out})


def photos_at(path: Path) -> list[Path]:
    """The photo itself, or the pictures of a folder."""
    if not os.path.isdir(path):  # noqa: PTH112 - Path's raises for a name that is too long
        return [path]
    found = sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in PICTURE_SUFFIXES
        and not (file.name.startswith(".") or file.is_dir())
    )
    if not found:
        raise DiffBodyError(f"{path} holds no pictures. Name a folder that does, or the photos.")
    return found


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except DiffBodyError as error:
        raise DiffBodyError(f"{path}: {error}") from error


def _picture(path: Path | None, is_mask: bool = False) -> Picture | None:
    if path is None:
        return None
    with _naming(path):
        return read_picture(path, is_mask)


def _chart(path: Path | None) -> Chart | None:
    if path is None:
        return None
    with _naming(path):
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise DiffBodyError("This is a workbook. Export its size chart as CSV.")
        return read_chart(decoded(read_bytes(path, MAX_CHART_BYTES), "The size chart"))
