"""The sockets and widgets that the diffusion nodes share."""

from __future__ import annotations

from dataclasses import replace

from comfy_api.latest import io

from ..diffbody_ops.options import Option, Values
from ..diffbody_ops.refinement.settings import GUIDANCE, PRESETS, RefineSettings
from .widgets import widgets

RESOLUTION = Option(
    "resolution",
    0,
    "The model sees about this many pixels squared. 0 is 512 for SD1 and SD2, and else 1024.",
    (0, 4096, 64),
)
_MAIN = (
    Option(
        "preset",
        "quick",
        f"quick makes {PRESETS['quick'].iterations} iterations. paper makes the paper's "
        f"{PRESETS['paper'].iterations}, with its own losses and exact gradients, and takes far "
        "longer.",
        choices=tuple(PRESETS),
        advanced=False,
    ),
    Option(
        "noise",
        RefineSettings.noise,
        "How much of each pass starts as noise. Weak noise keeps the structure. With "
        "`strength`, it is the noise of continued cloth, and scales the rest.",
        (0.01, 1.0, 0.01),
        advanced=False,
    ),
    Option("cfg", GUIDANCE, "The guidance scale, as in KSampler.", (0, 100, 0.1), advanced=False),
)
_ADVANCED = (
    Option("optimise", True, "Tune the prompt's embedding against the losses. It needs an avatar."),
    Option("iterate", True, "Start each pass from the one before."),
    Option("reset", True, "Go back to the input every few passes, before it drifts."),
    Option("iterations", 0, "The number of passes. 0 takes the preset's.", (0, 1000, 1)),
    Option("steps", 0, "Sampling steps in each pass. 0 takes the preset's.", (0, 200, 1)),
    RESOLUTION,
)
LOOP = _MAIN + _ADVANCED


def seed_widget() -> io.Input:
    return io.Int.Input(
        "seed",
        default=0,
        min=0,
        max=2**64 - 1,
        control_after_generate=io.ControlAfterGenerate.fixed,
        optional=True,
        tooltip="The same seed gives the same result.",
    )


def model_sockets() -> list[io.Input]:
    return [
        io.Model.Input("model", tooltip="Any image model, with its LoRAs and patches."),
        io.Vae.Input("vae", tooltip="The model's own VAE."),
        io.Conditioning.Input(
            "positive",
            tooltip="The prompt. Make ControlNet hints for the whole picture: they are cropped "
            "with it.",
        ),
        io.Conditioning.Input("negative", tooltip="What the picture should not show."),
    ]


def clip_vision_socket() -> io.Input:
    return io.ClipVision.Input(
        "clip_vision",
        optional=True,
        tooltip="Judges likeness to the photo. Without it, CLIP ViT-B/32 is downloaded (605 MB).",
    )


def loop_widgets() -> list[io.Input]:
    return [*widgets(_MAIN), seed_widget(), *widgets(_ADVANCED)]


def loop_settings(values: Values) -> RefineSettings:
    preset = PRESETS[values["preset"]]
    return replace(
        preset,
        iterations=values["iterations"] or preset.iterations,
        steps=values["steps"] or preset.steps,
        seed=values.get("seed", 0),
        **{name: values[name] for name in ("noise", "optimise", "iterate", "reset")},
    )
