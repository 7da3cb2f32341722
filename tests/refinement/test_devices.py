"""The nodes in a real ComfyUI on a second device, which tests/second_device simulates."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
import torch
import torchgen
import yaml

from comfy_host import SECOND_DEVICE, PromptError, running_host
from diffusion_prompts import (
    CLIP,
    JUDGED,
    MODEL,
    ONE_PASS,
    RENDER,
    body_refiner,
    check,
    face_refiner,
    guided,
    models,
    person,
    trainer,
)
from prompts import node, tensor_in, tensor_out, tensors

TWICE = {"iterations": 2, "steps": 2}
EXACT = TWICE | {"preset": "paper"}  # the CPU then refines in float32


def hinted(**inputs):
    first, prompts = guided("first", RENDER)
    second, prompts = guided("second", RENDER, "DiffBodyTestControlNet", prompts)
    return first | second | {"work": body_refiner(**prompts, **inputs)}


def trained(refine=ONE_PASS, **inputs):
    refiner = body_refiner(model=["train", 0], steps=2, **refine)
    return {"train": trainer(steps=2, learning_rate=1e-3, **inputs), "work": refiner}


HOOKED = {
    "hooks": node("ProbeHooks"),
    "hooked": node(
        "SetClipHooks", clip=CLIP, hooks=["hooks", 0], apply_to_conds=True, schedule_clip=False
    ),
}
# Each with the most that a pixel may differ from the CPU's, in 8-bit levels.
WORK = {
    "one pass": (hinted(**ONE_PASS), 3),
    "exact gradient": (hinted(**JUDGED, **EXACT), 3),
    "estimated gradient": ({"work": body_refiner(**JUDGED, **TWICE, strength=["render", 5])}, 15),
    "face": ({"work": face_refiner(**EXACT, keep_if_no_better=False)}, 3),
    "lora": (trained(JUDGED | {"preset": "paper", "iterations": 2}), 3),
    "full": (trained(method="full"), 8),
    "hooks": (HOOKED | trained(clip=["hooked", 0]), 5),
    "flux": (models("flux") | trained(), 3),
}
# Each host's flag, the real device whose share of the work it is given, and that work.
HOSTS = {
    "paged": ("--enable-dynamic-vram", "CUDA", tuple(WORK)),
    "resident": ("--gpu-only", "MPS", ("exact gradient", "face", "full", "flux")),
    "streamed": ("--novram", "CUDA", ("lora",)),
}
ANY_DEVICE = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


@pytest.fixture(scope="module")
def device_host(tmp_path_factory, host):
    """Starts each of HOSTS on first use."""

    @cache
    def start(kind):
        (flag, like, _), base = HOSTS[kind], tmp_path_factory.mktemp(kind)
        running = hosts.enter_context(running_host(base, [flag], True, host.models, SECOND_DEVICE))
        if like == "CUDA":
            check(running, {}, "losses_on_the_device")
        return running

    with ExitStack() as hosts:
        yield start


def picture(host, nodes):
    """The picture, and the loss of each pass."""
    run = host.run(models() | person(turn=25.0) | nodes | {"out": tensor_out(["work", 0])})
    assert "without optimising" not in run.text("work")
    return tensors(run, "out")[0], torch.tensor(run.outputs["work"]["losses"] or [0.0])


@cache
def outcome(host, work):
    return picture(host, WORK[work][0])


@pytest.mark.parametrize(("kind", "work"), [(k, work) for k in HOSTS for work in HOSTS[k][2]])
def test_a_device_in_half_precision_gives_the_cpus_picture(host, device_host, kind, work):
    (on_cpu, its_losses), (on_device, losses) = (
        outcome(h, work) for h in (host, device_host(kind))
    )
    if losses.argmin() == its_losses.argmin():
        assert 0 < 255 * (on_device - on_cpu).abs().max() < WORK[work][1]
    else:  # two passes nearly tie, and rounding has chosen the other
        torch.testing.assert_close(losses, its_losses, rtol=0.02, atol=0)


def test_the_geometrys_transformers_run_on_the_device_and_leave_it_when_told(
    host, device_host, photo
):
    def mask(running, picture):
        fit = node("DiffBodyFitSMPLX", image=["photo", 0])
        prompt = {"photo": tensor_in(running, picture[None]), "fit": fit}
        return tensors(running.run(prompt | {"out": tensor_out(["fit", 1])}), "out")[0]

    # No other test fits this picture, and the device comes first: so nothing is remembered of it.
    running, picture = device_host("paged"), photo[3:, 5:] * 0.99
    on_device = mask(running, picture)
    assert check(running, {}, "transformer_devices") == ["npu", "npu"]
    assert check(running, {}, "transformer_devices", unload=True) == ["cpu", "cpu"]
    on_cpu = mask(host, picture)
    assert on_cpu.mean() > 0.05 and (on_device - on_cpu).abs().sum() < 0.01 * on_cpu.sum()


@cache
def kernels():
    """For each of torch's operators, the backends that its own table gives a kernel."""
    table = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = {e["func"].split("(")[0]: e for e in yaml.load(table.read_bytes(), yaml.CSafeLoader)}

    def backends(entry):
        delegate = entries.get(entry.get("structured_delegate"), {})
        keys = [*entry.get("dispatch", ()), *delegate.get("dispatch", ())]
        keys += ["CPU, CUDA"] * ("ufunc_inner_loop" in delegate)  # kernels that torch generates
        return {name for key in keys for name in key.split(", ")}

    return {name: backends(entry) for name, entry in entries.items()}


@pytest.mark.parametrize("kind", HOSTS)
def test_the_real_device_has_a_kernel_for_every_operator(device_host, kind):
    running, (_, like, works) = device_host(kind), HOSTS[kind]
    for work in works:
        outcome(running, work)
    used, able = check(running, {}, "device_operators"), {like, *ANY_DEVICE}
    assert "convolution_backward" in used
    assert [name for name in used if not kernels()[name] & able] == []


def test_neither_cancel_nor_lack_of_memory_leaves_a_trace_on_the_device(device_host):
    def through(fault):
        patch = node("ProbeFault", model=MODEL, fault=fault, after=1)
        return trained(model=["fault", 0]) | {"fault": patch}

    running = device_host("paged")
    before = picture(running, trained())[0]
    for fault, message in (("cancel", "Cancelled"), ("memory", "memory")):
        with pytest.raises(PromptError, match=message):
            picture(running, through(fault))
    assert torch.equal(picture(running, through("none"))[0], before)
