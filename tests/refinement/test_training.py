"""DreamBooth, and the state in which the diffusion nodes leave the host."""

from functools import partial

import pytest
import torch

from comfy_host import PromptError, running_host
from diffusion_prompts import (
    AVATAR,
    CLIP,
    JUDGED,
    MODEL,
    ONE_PASS,
    VAE,
    body_refiner,
    check,
    face_refiner,
    given,
    models,
    person,
    result,
    trainer,
)
from prompts import json_out, node

LOADED = {"model": MODEL, "clip": CLIP, "vae": VAE}
TRAINED = ["train", 0]


def scene(family=None):
    return models(family) | person(turn=25.0)


@pytest.mark.parametrize("method", ["lora", "full"])
def test_training_steps_agree_with_diffusers(host, photo, method):
    prompt = models() | given(host, image=photo[None, 60:188, 72:200])
    sockets = LOADED | {"image": ["image", 0]}
    found = check(host, prompt, "training_against_diffusers", sockets, method=method, steps=3)
    assert found["ours"] == pytest.approx(found["theirs"], rel=1e-4)
    assert found["weight_error"] < 0.02


@pytest.mark.parametrize(("method", "rate"), [("lora", 0.0), ("full", 1e-4)])
def test_training_lowers_the_loss_on_unseen_noise(host, method, rate):
    prompt = scene() | {"train": trainer(method=method, steps=40, learning_rate=rate)}
    before, after = (
        check(host, prompt, "denoising_loss", LOADED | {"model": model, "avatar": AVATAR})
        for model in (MODEL, TRAINED)
    )
    assert after < 0.95 * before


@pytest.mark.parametrize(("family", "method"), [(None, "lora"), (None, "full"), ("flux", "lora")])
def test_the_saved_lora_has_the_same_effect_in_the_stock_loader(host, family, method):
    prompt = scene(family) | {"train": trainer(method=method, learning_rate=1e-3)}
    name = f"{family}_{method}"
    outputs = {
        "save": node("SaveLoRA", lora=["train", 1], prefix=f"loras/{name}"),
        "loss": json_out(["train", 2]),
        "plot": node("LossGraphNode", loss=["train", 2], filename_prefix="loss"),
    }
    assert len(host.run(prompt | outputs).outputs["loss"]["values"][0]["loss"]) == 4
    file = f"{name}_00001_.safetensors"
    prompt["load"] = node("LoraLoaderModelOnly", model=MODEL, lora_name=file, strength_model=1.0)
    trained, loaded, plain = (
        result(host, prompt | {"refine": body_refiner(model=model, **ONE_PASS)}, ["refine", 0])
        for model in (TRAINED, ["load", 0], MODEL)
    )
    assert torch.equal(trained, loaded) and not torch.equal(trained, plain)


def test_a_quantised_model_is_refused_with_the_way_out(host):
    with pytest.raises(PromptError, match=r"weights are quantised.*leave training out"):
        host.run(scene("quantised") | {"train": trainer(), "out": json_out(["train", 2])})


WORK = {
    "lora": lambda model: trainer(model=model),
    "full": lambda model: trainer(model=model, method="full", learning_rate=1e-3),
    "body": lambda model: body_refiner(model=model, iterations=2, steps=2, **JUDGED),
    "face": lambda model: face_refiner(model=model, iterations=2, steps=2, keep_if_no_better=False),
}


def outcome(host, work, model):
    """The picture that comes of a node's work."""
    prompt = scene() | {"work": WORK[work](model)}
    prompt["again"] = node("ProbeFault", model=MODEL, fault=f"none {model}", after=0)
    prompt["refine"] = body_refiner(model=["work", 0], **ONE_PASS)
    return result(host, prompt, ["refine" if work in ("lora", "full") else "work", 0])


@pytest.fixture(scope="module")
def undisturbed(host, tmp_path_factory):
    """Each work's picture, from a host in which nothing has failed."""
    with running_host(tmp_path_factory.mktemp("fresh"), models=host.models) as fresh:
        return {work: outcome(fresh, work, MODEL) for work in WORK}


@pytest.mark.parametrize("work", WORK)
def test_neither_a_run_nor_cancel_nor_lack_of_memory_leaves_a_trace(host, work, undisturbed):
    state = check(host, scene(), "fingerprint", LOADED)
    outcome(host, work, MODEL)
    for fault, message in (("cancel", "Cancelled"), ("memory", "memory")):
        prompt = scene() | {"fault": node("ProbeFault", model=MODEL, fault=fault, after=1)}
        prompt |= {"work": WORK[work](["fault", 0]), "out": json_out(["work", 0])}
        with pytest.raises(PromptError, match=message):
            host.run(prompt)
    # Through a clone of the MODEL, so that the host does not answer from its cache.
    assert torch.equal(outcome(host, work, ["again", 0]), undisturbed[work])
    probe = node("ProbeCheck", name="fingerprint", options="{}", **LOADED)
    run = host.run(scene() | {"check": probe})
    assert "checkpoint" in run.cached
    assert run.outputs["check"]["values"] == [state]


@pytest.mark.parametrize(
    ("make", "widget"),
    [
        (trainer, "learning_rate"),
        (body_refiner, "noise"),
        (partial(face_refiner, keep_if_no_better=False), "cfg"),
    ],
)
def test_nan_in_a_widget_is_named(host, make, widget):
    prompt = scene() | {"work": make(**{widget: "nan"}), "out": json_out(["work", 0])}
    with pytest.raises(PromptError, match=f"'{widget}'") as caught:
        host.run(prompt)
    assert "File " not in str(caught.value)
