"""What the nodes and the command tell the user about a run that went through."""

from __future__ import annotations

from collections.abc import Sequence

from . import options
from .body.facts import Facts
from .fitting.body import Body
from .options import Values
from .perception.choice import choice_in_words
from .sizes.chart import Chart

LEAVES_CANVAS = "Part of the person leaves the picture. Set `canvas` to extend to keep all of them."
NO_KEYPOINTS = "The `keypoints` hold nobody, so the built-in detector found the person."
ROUGH_SIZE = "The size that the person has in the photo is a guess. `true_height_cm` improves it."
ONE_PHOTO = "`same_person` has no effect, since there is one photo."
LARGER = "It reaches further than the others, so its picture is larger."

_MOST_NAMED = 8
_USUAL = options.defaults(options.EDIT)
_MOVE_THE_FACE = ("add_kg", "weight_kg", "add_cm", "height_cm", "muscularity")


def who(body: Body) -> str:
    """Such as "second of four from the left". It is empty if there was no choice."""
    return choice_in_words(body.observation.index, len(body.observation.people))


def person_taken(body: Body, number: int, has_mask: bool) -> list[str]:
    """`number` is the value of `person`."""
    if not (words := who(body)):
        return []
    more = (
        "A mask chooses only while `person` is 0"
        if number and has_mask
        else "Set `person` for another"
    )
    return [f"Took the {words}. {more}."]


def pose_taken(words: str) -> list[str]:
    return [f"Took the pose of the {words}. Set `pose_person` for another."] if words else []


def bridged(frames: Sequence[int]) -> list[str]:
    """About the numbers of a clip's empty frames."""
    named = ", ".join(map(str, frames[:_MOST_NAMED]))
    named += f" and {len(frames) - _MOST_NAMED} more" * (len(frames) > _MOST_NAMED)
    line = f"The clip has nobody in frame{'s' * (len(frames) > 1)} {named}. The motion is bridged."
    return [line] * bool(frames)


def about_chart(chart: Chart, facts: Facts) -> list[str]:
    return chart.notes + [ROUGH_SIZE] * (facts.height_cm is None)


def unheeded(edits: Sequence[Values], has_source: bool, has_size: bool = False) -> list[str]:
    """A line for each setting that is made, and acts on none of these edits.

    Args:
        has_source: whether a photo, keypoints or a skeleton picture gives the pose.
        has_size: whether a size chart gives the shape.
    """
    made = {name for values in edits for name, usual in _USUAL.items() if values[name] != usual}
    reasons: dict[str, str] = {}
    if not (has_source or made & {"pose", "mirror"}):
        reasons |= dict.fromkeys(("pose_strength", "upper_body_only"), "there is no new pose")
    if not has_source:
        why = "no photo, keypoints or skeleton picture gives the pose"
        reasons |= dict.fromkeys(("placement", "pose_person"), why)
    elif all(values["upper_body_only"] for values in edits):
        reasons["placement"] = "`upper_body_only` leaves the legs where they are"
    if not has_size and made.isdisjoint(_MOVE_THE_FACE):
        reasons["face_strength"] = "the weight stays"
    if not has_size and made.isdisjoint(option.name for option in options.SHAPE if option.label):
        reasons["shading"] = "the shape stays"
    return [
        f"`{name}` has no effect, since {why}." for name, why in reasons.items() if name in made
    ]
