"""One run of `diffbody edit`: each photo, crossed with each pose and each value of a range."""

from __future__ import annotations

import itertools
import json
import math
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from .. import notices, options, steps
from ..core.errors import DiffBodyError
from ..core.limits import check_batch
from ..core.weights import default_models
from ..editing.canvas import leaves_canvas
from ..editing.report import report
from ..fitting.fit import Evidence
from ..fitting.overlay import draw_overlay
from ..item_map import item_map
from ..perception import networks
from ..rendering.alpha import edited_alpha
from ..rendering.render import render
from ..texture.avatar import Avatar
from .arguments import QUALITY
from .companions import as_background, as_mask
from .messages import say, show_path
from .outputs import Naming, Output, check_absent, plan_outputs
from .picture import Picture
from .poses import PoseFiles, PoseJson
from .reading import HEIC_SUFFIXES, read_picture
from .writing import FORMATS, check_writable, write_items, write_picture, write_text


@dataclass(frozen=True)
class Variant:
    """One of the edits that each photo gets."""

    label: str
    pose: str | None
    values: options.Values


class Batch:
    """Making one checks all that can be checked before any photo is read."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.failures = 0
        self.photos = [photo for path in arguments.photos for photo in _pictures(path)]
        self.models = default_models()
        self.settings = steps.fit_settings(vars(arguments), self.models.folder / "smplx")
        if arguments.pose_from and arguments.pose != "keep":
            raise DiffBodyError("Both --pose and --pose-from give a pose. Keep one of them.")
        self.poses = PoseFiles(self.models, replace(self.settings, person=arguments.pose_person))
        for path in arguments.pose_from:
            with self._attempt(path):
                self.poses.add(path)
        self.variants = list(self._variants())
        for variant in self.variants:
            steps.Request.of(variant.values)

        extras = ("person_mask", "keypoints", "background", "carried_mask", "items_from")
        inputs = [*arguments.pose_from, *filter(None, (vars(arguments)[name] for name in extras))]
        naming = Naming(**{field.name: vars(arguments)[field.name] for field in fields(Naming)})
        labels = [variant.label for variant in self.variants]
        self.plan = plan_outputs(self.photos, labels, naming, inputs)
        if not (arguments.overwrite or arguments.skip_existing):
            check_absent(itertools.chain(*self.plan))

        self.keypoints = None
        if arguments.keypoints:
            with _naming(arguments.keypoints):
                self.keypoints = PoseJson(arguments.keypoints)
                if self.keypoints.count not in (1, len(self.photos)):
                    raise DiffBodyError(
                        f"It has {self.keypoints.count} frames for {len(self.photos)} photos. "
                        "Give `keypoints` one frame, or one for each photo, in their order."
                    )
        self.background = _extra(arguments.background)
        self.person_mask = _extra(arguments.person_mask, is_mask=True)
        self.carried_mask = _extra(arguments.carried_mask, is_mask=True)
        if arguments.items_from and len(self.photos) > 1:
            raise DiffBodyError("`items_from` is the map of one photo. Give only that photo.")
        self.items = _extra(arguments.items_from, is_mask=True)

    def _variants(self) -> Iterator[Variant]:
        values = vars(self.arguments)
        ranged = [option for option in options.EDIT if option.label]
        poses = self.poses.names if self.arguments.pose_from else [None]
        ranges = [values[option.name] for option in ranged]
        check_batch(len(poses) * math.prod(map(len, ranges)), "The list of edits for each photo")
        for pose, *chosen in itertools.product(poses, *ranges):
            pairs = list(zip(ranged, chosen, strict=True))
            parts = [pose] if pose else []
            parts += [o.label.format(value) for o, value in pairs if len(values[o.name]) > 1]
            label = "".join(f"__{part}" for part in parts)
            yield Variant(label, pose, values | {option.name: value for option, value in pairs})

    def run(self) -> int:
        """Write the results, and give the number of failures."""
        work = [index for index, outputs in enumerate(self.plan) if any(map(self._due, outputs))]
        if len(work) < len(self.photos) and self.variants:
            say(f"Skipped {len(self.photos) - len(work)} photos whose results exist.")
        if work:
            check_writable(self.plan[work[0]][0].picture.parent)
            for line in self._unheeded():
                say(line)
            self._download()
        total = len(work) * len(self.variants)
        with tqdm(total=total, unit="picture", disable=None, leave=False) as bar:
            for number, index in enumerate(work, 1):
                with self._attempt(self.photos[index]):
                    self._edit(index, bar)
                bar.update(number * len(self.variants) - bar.n)
        if self.failures and total > 1:
            say(f"{self.failures} failed, as said above.")
        return self.failures

    def _download(self) -> None:
        for file in networks.ALL:
            if not (self.models.folder / file.name).is_file():
                with tqdm(desc=file.name, unit="B", unit_scale=True, disable=None) as bar:

                    def progress(done: int, total: int, bar: tqdm = bar) -> None:
                        bar.total = total
                        bar.update(done - bar.n)

                    replace(self.models, progress=progress).path(file)

    def _unheeded(self) -> list[str]:
        edits = [variant.values for variant in self.variants]
        lines = notices.unheeded(edits, bool(self.arguments.pose_from))
        kind = FORMATS[self.plan[0][0].picture.suffix[1:].lower()]
        if self.arguments.quality != QUALITY.default and kind not in ("JPEG", "WEBP"):
            lines.append(f"`quality` has no effect, since {kind} is lossless.")
        return lines

    def _due(self, output: Output) -> list[Path]:
        """The files that are still to be written."""
        kept = output.existing if self.arguments.skip_existing else []
        return [path for path in output.files if path not in kept]

    def _edit(self, index: int, bar: tqdm) -> None:
        photo = self.photos[index]
        picture = read_picture(photo)
        edits = self._edits(index, self._avatar(picture, index))
        if self.arguments.canvas == "extend":  # one canvas must hold them all
            edited = dict(edits)
            avatars = steps.on_shared_canvases(list(edited.values()), [True] * len(edited))
            edits = zip(edited, avatars, strict=True)
        for output, avatar in edits:
            if self._due(output):
                with self._attempt(photo):
                    self._write(avatar, picture, output)
            bar.update()

    def _edits(self, index: int, avatar: Avatar) -> Iterator[tuple[Output, Avatar]]:
        photo = self.photos[index]
        for variant, output in zip(self.variants, self.plan[index], strict=True):
            what = f"{photo} for {output.picture.name}" if variant.label else photo
            with self._attempt(what):
                pose = steps.TakenPose()
                if variant.pose:
                    pose = self.poses.source(variant.pose, avatar.camera.size)
                for line in notices.pose_taken(pose.who):
                    say(f"{what}: {line}")
                yield output, steps.Request.of(variant.values, pose.source).apply(avatar)

    def _avatar(self, picture: Picture, index: int) -> Avatar:
        size = picture.image.shape[1], picture.image.shape[0]
        people = self.keypoints.frames(size)[index % self.keypoints.count] if self.keypoints else []
        evidence = Evidence(mask=as_mask(self.person_mask, size, "--person-mask"), people=people)
        body = steps.fit_photo(picture.image, picture.alpha, self.models, self.settings, evidence)
        lines = notices.person_taken(body, self.settings.person, evidence.mask is not None)
        for line in lines + [notices.NO_KEYPOINTS] * bool(self.keypoints and not people):
            say(f"{self.photos[index]}: {line}")
        carried = as_mask(self.carried_mask, size, "--carried-mask")
        background = as_background(self.background, picture)
        items = self.items.image if self.items else None
        return steps.dress(body, vars(self.arguments), background, carried, painted_items=items)

    def _write(self, avatar: Avatar, picture: Picture, output: Output) -> None:
        result = render(avatar)
        if not (self.arguments.overwrite or self.arguments.skip_existing):
            check_absent([output])  # a long run gives other programs time to take a name
        due = self._due(output)
        if output.picture in due:
            edited = replace(picture, image=result.image, alpha=edited_alpha(avatar, result))
            write_picture(edited, output.picture, self.arguments.quality)
        if output.mask and output.mask in due:
            write_picture(Picture(result.refine_mask), output.mask)
        if output.report and output.report in due:
            write_text(json.dumps(report(avatar), indent=2) + "\n", output.report)
        if output.overlay and output.overlay in due:
            overlay = draw_overlay(avatar.body)
            write_picture(Picture(overlay, colour=picture.colour), output.overlay)
        if output.items and output.items in due:
            write_items(item_map(avatar.texture), output.items)
        for path in due[:1]:
            show_path(path)
        if leaves_canvas(avatar):
            say(f"{output.picture}: {notices.LEAVES_CANVAS}")

    @contextmanager
    def _attempt(self, what: Path | str) -> Iterator[None]:
        """One piece of work, whose failure must not stop the rest."""
        try:
            yield
        except Exception as error:
            self.failures += 1
            expected = isinstance(error, DiffBodyError)
            say(f"{what}: {error}" if expected else f"{what}: Unexpected {error!r}")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except DiffBodyError as error:
        raise DiffBodyError(f"{path}: {error}") from error


def _pictures(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 - Path's raises for a name that is too long
        return [path]
    suffixes = {s for s, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    found = sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in suffixes.union(HEIC_SUFFIXES)
        and not (file.name.startswith(".") or file.is_dir())
    )
    if not found:
        raise DiffBodyError(f"{path} holds no pictures. Name a folder that does, or the photos.")
    return found


def _extra(path: Path | None, is_mask: bool = False) -> Picture | None:
    if path is None:
        return None
    with _naming(path):
        return read_picture(path, is_mask)
