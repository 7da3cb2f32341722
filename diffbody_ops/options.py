"""The geometry's settings as users see them. Each is a widget on a node and a flag of the command.

This module is imported when ComfyUI starts, so it must import nothing slow.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .core.errors import DiffBodyError
from .editing.presets import PRESETS
from .editing.shape import ShapeEdit

Values = dict[str, Any]

_ONE_NUMBER_OR_TWO = re.compile(r"[-+]?\d+,\d+")


@dataclass(frozen=True)
class Option:
    """The type of `default` is the option's type.

    Attributes:
        span: the lowest value, the highest, and a widget's step. The method checks what the person
            at hand allows, which is narrower.
        label: how a value of a range is written in a file's name. Only these take ranges.
    """

    name: str
    default: Any
    help: str
    span: tuple[float, float, float] = (0, 0, 0)
    choices: tuple[str, ...] = ()
    advanced: bool = True
    label: str = ""

    def numbers(self, text: str) -> list[float]:
        """The values of a list such as "-10, 0, 12.5" or, with decimal commas, "-2,5; 0; 2,5"."""
        low, high, _ = self.span
        values = []
        for word in self._words(text):
            try:
                value = float(word.replace(",", "."))
            except ValueError:
                value = math.nan
            if not low <= value <= high:
                raise DiffBodyError(
                    f'"{word}" is no value for `{self.name}`. Give a number from {low:g} to '
                    f"{high:g}."
                )
            values.append(value)
        return values

    def _words(self, text: str) -> list[str]:
        if ";" in text:
            return re.findall(r"[^\s;]+", text)
        for word in (word.strip(",") for word in text.split()):
            if _ONE_NUMBER_OR_TWO.fullmatch(word):
                one, two = word.replace(",", "."), word.replace(",", ", ")
                raise DiffBodyError(
                    f'"{word}" for `{self.name}` is ambiguous. Write "{one}" for one number, or '
                    f'"{two}" for two.'
                )
        return re.findall(r"[^\s,]+", text)


def defaults(options: Iterable[Option]) -> Values:
    return {option.name: option.default for option in options}


FIT = (
    Option(
        "person",
        0,
        "Who is edited, counted from 1, left to right. 0 is the largest, or the one under a mask.",
        (0, 99, 1),
        advanced=False,
    ),
    Option(
        "true_height_cm",
        0.0,
        "The person's real height, which one photo cannot tell. 0 leaves it an estimate.",
        (0, 250, 0.5),
        advanced=False,
    ),
    Option(
        "true_weight_kg",
        0.0,
        "The person's real weight. 0 leaves it an estimate.",
        (0, 300, 0.5),
        advanced=False,
    ),
    Option(
        "sex",
        "unknown",
        "The body's build, which decides where weight goes. Loose clothes can mislead the fit.",
        choices=("unknown", "female", "male"),
        advanced=False,
    ),
    Option(
        "body_model",
        "anny",
        "anny is built in. smplx is the paper's, and needs your own SMPLX_NEUTRAL.npz.",
        choices=("anny", "smplx"),
    ),
)

PEOPLE = Option(
    "people",
    "",
    "Several people to edit alike: their numbers, such as 1 3, or all. Empty leaves it to person.",
    advanced=False,
)
SAME_PERSON = Option(
    "same_person",
    False,
    "All photos show one person. They get one body, so that front, side and back agree.",
)
EVERYONE = "all"


def chosen_people(values: Values) -> list[int] | None:
    """The numbers that `person` or `people` give. None stands for everyone."""
    words = re.findall(r"[^\s,;]+", values["people"].lower())
    if words and values["person"]:
        raise DiffBodyError("Both `person` and `people` are set. Leave `person` at 0.")
    if words == [EVERYONE]:
        numbers = None
    elif all(re.fullmatch("[1-9][0-9]?", word) for word in words):
        numbers = sorted(set(map(int, words))) or [values["person"]]
    else:
        raise DiffBodyError(
            f'"{values["people"]}" names no people. Give their numbers from 1, such as 1 3, or all.'
        )
    if numbers is None or len(numbers) > 1:
        check_for_one(values, "true_height_cm", "true_weight_kg", "same_person")
    return numbers


def check_for_one(values: Values, *names: str) -> None:
    """Refuses these settings, in a run that edits several people of a photo."""
    for name in names:
        if values.get(name):
            raise DiffBodyError(
                f"`{name}` is about one person, and several are chosen. Leave it out, or edit them "
                "one at a time."
            )


TEXTURE = (
    Option(
        "garment",
        "auto",
        "Whether the legs are dressed apart, as by trousers, or together, as by a skirt or coat.",
        choices=("auto", "trousers", "skirt"),
        advanced=False,
    ),
    Option(
        "projection",
        "layered",
        "layered dresses what the photo hid. paper is the paper's plain projection and its mask.",
        choices=("layered", "paper"),
    ),
)

SIZE = (
    Option(
        "add_kg",
        ShapeEdit.add_kg,
        "Kilograms to gain, or to lose if negative.",
        (-200, 200, 0.5),
        advanced=False,
        label="{:+g}kg",
    ),
    Option(
        "add_cm",
        ShapeEdit.add_cm,
        "Centimetres of height to add. The BMI stays, unless a weight is given too.",
        (-90, 90, 0.5),
        advanced=False,
        label="{:+g}cm",
    ),
    Option(
        "weight_kg", 0.0, "A weight to reach. 0 leaves it to add_kg.", (0, 300, 0.5), label="{:g}kg"
    ),
    Option(
        "height_cm", 0.0, "A height to reach. 0 leaves it to add_cm.", (0, 250, 0.5), label="{:g}cm"
    ),
    Option(
        "muscularity",
        ShapeEdit.muscularity,
        "Trades fat for muscle at the same weight, from -1 to 1.",
        (-1, 1, 0.05),
        label="muscle{:+g}",
    ),
    Option(
        "face_strength",
        ShapeEdit.face_strength,
        "How far the face follows the weight. 0 leaves it exactly as it is.",
        (0, 1, 0.05),
    ),
)

SHADING = Option(
    "shading",
    ShapeEdit.shading,
    "Scales what a change of weight paints and does not move: shade and folds. At 0, pixels are "
    "only resampled.",
    (0, 1, 0.05),
)

REGIONS = {
    "chest": "the girth of the chest",
    "waist": "the girth at the navel",
    "hips": "the girth around the buttocks",
    "shoulders": "the width across the shoulders",
    "arm": "the girth of the upper arm",
    "thigh": "the girth of the thigh",
    "leg_length": "the height from the floor to the crotch",
}
REGION_SPAN = (-100, 250, 0.5)
REGIONAL = tuple(
    Option(name.format(region), 0.0, text.format(what), REGION_SPAN, label=region + label)
    for region, what in REGIONS.items()
    for name, text, label in (
        ("add_{}_cm", "Centimetres to add to {}.", "{:+g}cm"),
        ("{}_cm", "Centimetres to reach for {}.", "{:g}cm"),
    )
)

POSE = (
    Option(
        "pose",
        "keep",
        "A named pose. Leave it at keep when the pose comes from elsewhere.",
        choices=("keep", *PRESETS),
        advanced=False,
    ),
    Option(
        "turn",
        0.0,
        "Degrees to turn on the spot, towards the person's own left. The photo shows only one "
        "side, so large turns need refining.",
        (-360, 360, 5),
        advanced=False,
        label="turn{:+g}",
    ),
    Option(
        "canvas",
        "keep",
        "keep has the photo's frame, and cuts what leaves it. extend grows it to hold the person.",
        choices=("keep", "extend"),
        advanced=False,
    ),
    Option(
        "pose_strength",
        1.0,
        "How far to go from the present pose, at 0, to the new one, at 1.",
        (0, 1, 0.05),
        label="strength{:g}",
    ),
    Option("upper_body_only", False, "Take the new pose from the waist up, and keep the legs."),
    Option("mirror", False, "Swap left and right in the new pose."),
    Option(
        "placement",
        "keep",
        "keep leaves the person where they stood. target puts them where the pose's person is.",
        choices=("keep", "target"),
    ),
    Option(
        "pose_person",
        0,
        "Whose pose is taken, counted from 1, left to right. 0 is the largest, or the one whom "
        "Fit Body took.",
        (0, 99, 1),
    ),
)

USUAL_FPS = 24.0
FPS = Option(
    "fps",
    0.0,
    f"A clip's frames a second. 0 takes a video file's own, or else {USUAL_FPS:g}.",
    (0, 240, 1),
    advanced=False,
)

POSTURE = (
    Option(
        "straighten",
        0.0,
        "Stands the spine and the neck upright: from 0, as they are, to 1.",
        (0, 1, 0.05),
        label="straighten{:g}",
    ),
    Option(
        "level_shoulders",
        0.0,
        "Brings the shoulders to one height: from 0, as they are, to 1.",
        (0, 1, 0.05),
        label="level{:g}",
    ),
    Option(
        "chin", 0.0, "Lowers the chin, to -1, or lifts it, to 1.", (-1, 1, 0.05), label="chin{:+g}"
    ),
    Option(
        "head_turn",
        0.0,
        "Degrees to turn the head, towards the person's own left.",
        (-15, 15, 1),
        label="headturn{:+g}",
    ),
    Option(
        "head_tilt",
        0.0,
        "Degrees to tilt the head, towards the person's own left shoulder.",
        (-15, 15, 1),
        label="headtilt{:+g}",
    ),
)

SHAPE = (*SIZE, SHADING, *REGIONAL)
EDIT = (*SHAPE, *POSE, *POSTURE)
