"""Named poses, as (J, 3, 3) local rotations with an identity root."""

from __future__ import annotations

from torch import Tensor

from ..body.posing import HANGING_ARM, STANDING, STANDING_LEG, arm, both, fingers, leg

_APART = leg(outward=2.0)
_OPEN_HAND = fingers(0.35)
_LEVEL_ARM = arm((1, 0, 0), (1, 0, 0.06), palm=(0, -1, 0)) | _OPEN_HAND
_SLOPING_ARM = arm((0.75, -1, 0), (0.75, -1, 0.2), palm=(-1, -0.7, -0.2)) | fingers(0.7)
_RAISED_ARM = arm((0.62, 1, 0.16), (0.36, 1, 0.2), palm=(-0.5, 0, 1)) | _OPEN_HAND
_WAVING_ARM = arm((1, -0.4, 0.3), (0.18, 1, 0.25), palm=(-0.1, 0, 1)) | fingers(0.2)
_ARM_AKIMBO = arm(
    (0.72, -1, -0.32), (-0.6, -1, 0.42), palm=(-0.8, -0.5, -0.2), hand=(-0.5, -0.62, 0.8)
) | fingers(0.6)
_ARM_SWUNG_BACK = arm((0.2, -1, -0.36), (0.14, -1, -0.08), palm=(-1, 0, -0.2)) | fingers()
_ARM_SWUNG_FORWARD = arm((0.2, -1, 0.2), (0.05, -1, 0.75), palm=(-1, 0, -0.2)) | fingers()

ABOUT_STANDING = ("a_pose",)  # these stand a person up, and leave the legs of one who stands
PRESETS: dict[str, Tensor] = {
    "standing": STANDING,
    "a_pose": both(_SLOPING_ARM | _APART),
    "t_pose": both(_LEVEL_ARM | STANDING_LEG),
    "arms_raised": both(_RAISED_ARM | STANDING_LEG),
    "hands_on_hips": both(_ARM_AKIMBO | STANDING_LEG),
    "wave": both(HANGING_ARM | STANDING_LEG, _WAVING_ARM | STANDING_LEG),
    "stride": both(
        _ARM_SWUNG_BACK | leg(forward=21, outward=-2.5, knee=7, toes_up=6),
        _ARM_SWUNG_FORWARD | leg(forward=-12, outward=-2.5, knee=17, toes_up=-20),
    ),
}
