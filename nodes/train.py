"""Teaching the model the person: the prompts, and DreamBooth."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..diffbody_ops.options import Option, defaults
from ..diffbody_ops.refinement.prompts import prompts
from ..diffbody_ops.refinement.settings import LEARNING_RATES, SUBJECT, TOKEN, TrainSettings
from .diffusion_widgets import RESOLUTION, seed_widget
from .host.progress import notice_all
from .items import Nobody, check_alone
from .sockets import CATEGORY, AvatarSocket, BodySocket
from .widgets import widgets

if TYPE_CHECKING:
    from ..diffbody_ops.fitting.body import Body
    from ..diffbody_ops.texture.avatar import Avatar

WORDS = (
    Option(
        "subject",
        SUBJECT,
        "A word for the person, such as man or woman. Use the same in training and in the prompt.",
        advanced=False,
    ),
    Option(
        "token",
        TOKEN,
        "The rare word that stands for this person. Leave it empty if you do not train.",
        advanced=False,
    ),
)
METHOD = (
    Option(
        "method",
        TrainSettings.method,
        "lora is quick and small. full tunes every weight, as the paper does, and needs 20 bytes "
        "of memory for each: 17 GB for SD1.",
        choices=tuple(LEARNING_RATES),
        advanced=False,
    ),
    Option(
        "steps",
        TrainSettings.steps,
        "Training steps, which take the body and the face in turn.",
        (2, 100_000, 1),
        advanced=False,
    ),
)
DETAILS = (
    Option("rank", TrainSettings.rank, "The LoRA's rank.", (1, 256, 1)),
    RESOLUTION,
    Option(
        "augment",
        TrainSettings.augment,
        "Learn the person alone, from shifted crops on changing backgrounds. Off takes the paper's "
        "two crops as they are, and learns their background and framing too.",
    ),
)


class Prompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyPrompt",
            display_name="Prompt (DiffBody)",
            category=CATEGORY,
            description="The paper's prompts, with the edit's build and the way that it faces.",
            search_aliases=["caption", "text prompt", "sks", "trigger word"],
            inputs=[AvatarSocket.Input("avatar", tooltip="The edited avatar."), *widgets(WORDS)],
            outputs=[
                io.String.Output("body_prompt", tooltip="To encode for Iterative Masked Refine."),
                io.String.Output("face_prompt", tooltip="To encode for Face Crop Refine."),
            ],
        )

    @classmethod
    def execute(
        cls, avatar: Avatar | Nobody, subject: str = SUBJECT, token: str = TOKEN
    ) -> io.NodeOutput:
        from ..diffbody_ops.refinement.subject import Subject

        check_alone(avatar)
        words = subject, token
        texts = prompts(*words) if isinstance(avatar, Nobody) else Subject(avatar).prompts(*words)
        return io.NodeOutput(*texts, ui={"text": list(texts)})


class DreamBoothTrain(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        rates = " and ".join(f"{rate:g} for {method}" for method, rate in LEARNING_RATES.items())
        return io.Schema(
            node_id="DiffBodyDreamBoothTrain",
            display_name="DreamBooth Train (DiffBody)",
            category=CATEGORY,
            description="Teaches a model this person, from their one photo. No edit retrains it.",
            search_aliases=["train lora", "fine-tune", "personalise", "personalize", "identity"],
            inputs=[
                io.Model.Input("model", tooltip="The model to teach. It is not changed."),
                io.Clip.Input("clip", tooltip="Encodes the training prompts."),
                io.Vae.Input("vae", tooltip="The model's own VAE."),
                BodySocket.Input("body", tooltip="From Fit Body: the person and their photo."),
                *widgets(WORDS + METHOD),
                seed_widget(),
                io.Float.Input(
                    "learning_rate",
                    default=0.0,
                    min=0.0,
                    max=0.1,
                    step=1e-7,
                    optional=True,
                    advanced=True,
                    tooltip=f"0 takes the method's own: {rates}.",
                ),
                *widgets(DETAILS),
            ],
            outputs=[
                io.Model.Output("model", tooltip="The model that knows the person."),
                io.LoraModel.Output("lora", tooltip="What was learnt, for Save LoRA Weights."),
                io.LossMap.Output("loss", tooltip="The loss of each step, for Plot Loss Graph."),
            ],
        )

    @classmethod
    def execute(
        cls, model: Any, clip: Any, vae: Any, body: Body | Nobody, **given: Any
    ) -> io.NodeOutput:
        from ..diffbody_ops.refinement.lessons import lessons
        from .host.diffusion import native_resolution
        from .host.training import train_model, with_lora

        check_alone(body)
        if isinstance(body, Nobody):
            return io.NodeOutput(
                model, ExecutionBlocker(None), ExecutionBlocker(None), ui=notice_all([])
            )
        values = defaults(WORDS + METHOD + DETAILS) | given
        settings = TrainSettings(
            method=values["method"],
            steps=values["steps"],
            learning_rate=values.get("learning_rate") or None,
            rank=values["rank"],
            augment=values["augment"],
            seed=values.get("seed", 0),
        )
        crops = lessons(body, values["resolution"] or native_resolution(model), settings)
        notes = ["No face is in view, so only the body is learnt."] * (len(crops) == 1)
        if settings.method != "lora" and settings.rank != TrainSettings.rank:
            notes.append("`rank` has no effect, since `method` is not lora.")
        ui = notice_all(notes)
        pictures = list(zip(crops, prompts(values["subject"], values["token"]), strict=False))
        trained = train_model(model, clip, vae, pictures, settings)
        tuned = with_lora(model, trained.weights)
        return io.NodeOutput(tuned, trained.weights, {"loss": trained.losses}, ui=ui)
