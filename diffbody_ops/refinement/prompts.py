"""The text prompts (Okuyama et al., A.3)."""

from __future__ import annotations

import math
from typing import NamedTuple

# Table 4: the highest BMI of each word.
ADJECTIVES = {15.0: "skinny", 18.5: "under weight", 25.0: "", 30.0: "overweight", math.inf: "fat"}
USUAL_BMI = 22.0
FRONT_DEGREES, AWAY_DEGREES = 20, 120


class Prompts(NamedTuple):
    body: str
    face: str


def prompts(
    subject: str, token: str, bmi: float | None = None, turn_degrees: float | None = None
) -> Prompts:
    """Such as "photo of a fat sks man facing left". What is None is not mentioned.

    Args:
        turn_degrees: of the face, from the camera towards the picture's right.
    """
    build = "" if bmi is None else next(word for top, word in ADJECTIVES.items() if bmi <= top)
    facing = "" if turn_degrees is None else f"facing {_direction(turn_degrees)}"
    article = "an" if build.startswith(("o", "u")) else "a"
    texts = (f"photo of {article} {build} {token} {noun} {facing}" for noun in (subject, "face"))
    return Prompts(*(" ".join(text.split()) for text in texts))


def cautious_bmi(before: float, after: float) -> float:
    """For a person of unknown weight, whose wide clothes may have been fitted as flesh.

    It leaves the usual range only as far as the same change would take a usual person too.
    """
    return sorted([after, USUAL_BMI * after / before, USUAL_BMI])[1]


def _direction(turn_degrees: float) -> str:
    if abs(turn_degrees) < FRONT_DEGREES:
        return "front"
    if abs(turn_degrees) > AWAY_DEGREES:
        return "away"
    return "right" if turn_degrees > 0 else "left"
