"""The command's flags."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import options
from ..core.errors import DiffBodyError
from ..options import Option
from .messages import flag, with_flags
from .writing import DEFAULT_QUALITY, FORMATS

QUALITY = Option(
    "quality", DEFAULT_QUALITY, "Of JPEG, WebP and MP4. At 100, WebP is lossless.", (1, 100, 1)
)
JOBS = Option("jobs", 0, "Photos to edit at a time. 0 chooses by cores and memory.", (0, 61, 1))
_NUMBERS = re.compile(r"[-+]?\.?\d[-+.,;\d ]*")


class _Once(argparse.Action):
    """A second value would drop the first without a word. A range grows instead."""

    def __call__(self, parser: Any, space: Any, value: Any, flag: str | None = None) -> None:
        given = vars(space).setdefault("given", set())
        if self.dest in given:
            if not isinstance(self.default, list):
                raise argparse.ArgumentError(self, "It is given twice. Keep one.")
            value = getattr(space, self.dest) + value
        given.add(self.dest)
        setattr(space, self.dest, value)


def parse(words: Sequence[str]) -> argparse.Namespace:
    """An option that takes a range comes out as a list, even of one value."""
    root = argparse.ArgumentParser(
        prog="diffbody", description="Change a person's pose, weight and height in a photo."
    )
    parser = root.add_subparsers(required=True, dest="command").add_parser(
        "edit",
        allow_abbrev=False,
        usage="%(prog)s PHOTO... -o OUT [options]",
        help="edit photos",
        epilog="A flag shown with N... takes a range, such as --add-kg -10 0 10. Each photo is "
        "crossed with each pose and each value. Edit adults only, and only with their consent.",
    )
    parser.register("action", None, _Once)
    add = parser.add_argument
    add("photos", nargs="+", type=Path, metavar="PHOTO", help="A photo, or a folder of photos.")
    add(
        "-o",
        "--out",
        required=True,
        help="A file for one result, or else a folder. A PSD has layers, a GLB is a rigged "
        "figure, and an MP4 or a WebP takes a clip.",
    )
    group = parser.add_argument_group("weight and height")
    group.add_argument(
        "--size-chart",
        type=Path,
        metavar="FILE",
        help="A CSV of sizes with their chest, waist and hips. Writes PHOTO__SIZE.png for each.",
    )
    _add_options(group, (*options.SIZE, options.SHADING))
    _add_options(parser.add_argument_group("regions"), options.REGIONAL)

    group = parser.add_argument_group("pose")
    group.add_argument(
        "--pose-from",
        nargs="+",
        action="extend",
        type=Path,
        default=[],
        metavar="FILE",
        help="Photos, OpenPose JSON, skeleton pictures or videos. Only pose and placement come "
        "from them.",
    )
    _add_options(group, (*options.POSE, options.FPS))

    _add_options(parser.add_argument_group("posture"), options.POSTURE)

    group = parser.add_argument_group("the person in the photo")
    person, *facts = options.FIT
    group.add_argument(
        "--person",
        dest="people",
        type=_people,
        default="",
        metavar="N...",
        help=f"{person.help} Several numbers, or all, edit those people alike.",
    )
    parser.set_defaults(person=0)
    _add_options(group, (*facts, options.SAME_PERSON, *options.TEXTURE))
    group.add_argument(
        "--also",
        nargs="+",
        action="extend",
        type=Path,
        default=[],
        metavar="FILE",
        help="The same person in the same clothes, from behind or from the side.",
    )
    group.add_argument(
        "--also-person",
        default="",
        metavar="N...",
        help="Which views of each --also picture to take: their numbers, or all. By default the "
        "largest or, if it is the photo itself, all the others.",
    )
    for name, text in {
        "--person-mask": "A picture that is white on the person to edit.",
        "--keypoints": "OpenPose JSON, in place of detection: one frame, or one for each photo.",
        "--background": "The same view without the person.",
        "--carried-mask": "A picture that is white on bags and held things.",
        "--keep-mask": "A picture that is white on print that is to keep its proportions.",
        "--protect-mask": "A picture that is white on what must stay exactly as it is.",
        "--items-from": "A repainted copy of the map that --items wrote for this photo.",
    }.items():
        group.add_argument(name, type=Path, metavar="FILE", help=text)

    group = parser.add_argument_group("files")
    add = group.add_argument
    add("--format", type=str.lower, choices=FORMATS, help="Of a folder's results. (default: png)")
    _add_options(group, [QUALITY])
    add(
        "--masks",
        action="store_true",
        help="Write the masks of invented pixels and of the person, NAME.mask.png and .person.png.",
    )
    add("--report", action="store_true", help="Write measurements before and after, NAME.json.")
    add("--overlay", action="store_true", help="Write the fit, items and numbers, NAME.fit.png.")
    add("--items", action="store_true", help="Write the photo's map of items, NAME.items.png.")
    add("--sheet", action="store_true", help="Write a page of all results to check, sheet.html.")
    add = group.add_mutually_exclusive_group().add_argument
    add("--overwrite", action="store_true", help="Replace files that are already there.")
    add("--skip-existing", action="store_true", help="Write only the files that are missing.")

    group = parser.add_argument_group("many photos").add_mutually_exclusive_group()
    _add_options(group, [JOBS])
    group.add_argument(
        "--cluster",
        metavar="ADDRESS",
        help="Your Dask scheduler. Its workers edit the photos, and must see the same folders.",
    )
    return root.parse_args(_join_ranges(words))


def _add_options(group: Any, group_options: Sequence[Option]) -> None:
    for option in group_options:
        text = option.help + (f" (default: {option.default})" if option.default else "")
        if isinstance(option.default, bool):
            kind: dict[str, Any] = {"action": "store_true"}
        elif option.choices:
            kind = {"choices": option.choices, "default": option.default}
        elif option.label:
            kind = {"type": _reader(option), "default": [option.default], "metavar": "N..."}
        else:
            kind = {"type": _reader(option), "default": option.default, "metavar": "N"}
        group.add_argument(flag(option.name), help=text, **kind)


def _reader(option: Option) -> Any:
    def read(text: str) -> Any:
        try:
            values = option.numbers(text)
        except DiffBodyError as error:
            raise argparse.ArgumentTypeError(with_flags(str(error))) from error
        if option.label and values:
            return values
        if len(values) != 1 or type(option.default)(values[0]) != values[0]:
            whole = "whole " if isinstance(option.default, int) else ""
            raise argparse.ArgumentTypeError(f"Give one {whole}number.")
        return type(option.default)(values[0])

    return read


def _people(text: str) -> str:
    """The value of `people`, in which nothing stands for 0."""
    text = "" if text == "0" else text
    try:
        options.chosen_people({"person": 0, "people": text})
    except DiffBodyError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return text


def _join_ranges(words: Sequence[str]) -> list[str]:
    """`--add-kg -10 0` as `--add-kg=-10 0`, so that a photo's name may follow the numbers."""
    ranged = {flag(option.name) for option in options.EDIT if option.label}
    joined: list[str] = []
    for word in words:
        if (
            joined
            and joined[-1].partition("=")[0] in {*ranged, "--person", "--also-person"}
            and _NUMBERS.fullmatch(word)
        ):
            joined[-1] += (" " if "=" in joined[-1] else "=") + word
        else:
            joined.append(word)
    return joined
