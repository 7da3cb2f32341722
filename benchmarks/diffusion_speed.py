"""A DreamBooth step and a refinement iteration, against the same written plainly in `diffusers`.

    .venv/bin/python benchmarks/diffusion_speed.py training [--side 512] [--repeats 2]
    .venv/bin/python benchmarks/diffusion_speed.py refinement [--side 256]
    .venv/bin/python benchmarks/diffusion_speed.py decoder [--side 512]

Both sides run in this process, on the CPU, on the same random weights of SD1's full size. Times
are CPU seconds. Memory is the weights plus the most that the process then grows. At 512 px, the
plain refinement loop needs over 30 GB. `decoder` measures only our VAE's backward pass.
"""

from __future__ import annotations

import argparse
import importlib
import sys
import threading
import time
import types
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from PIL import Image
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

from comfy_host import COMFYUI, EXAMPLE, MODELS, ROOT, TEST_PACKS

sys.path.insert(0, str(COMFYUI))
importlib.import_module("comfy.cli_args").args.cpu = True
for package, folder in {
    "pack": ROOT,
    "pack.nodes": ROOT / "nodes",
    "tiny": TEST_PACKS / "test_model",
}.items():
    # Without their __init__.py, which need a running server.
    sys.modules[package] = types.ModuleType(package)
    sys.modules[package].__path__ = [str(folder)]

STEPS, CFG = 6, 7.5
THEIR_STEPS = 300


def ours(name: str) -> Any:
    return importlib.import_module(f"pack.diffbody_ops.{name}")


class Models:
    """SD1 with random weights, as the host holds it and as `diffusers` does."""

    def __init__(self) -> None:
        import comfy.sd
        import comfy.supported_models
        import diffusers
        import transformers

        self.peer = importlib.import_module("diffusers_peer")
        families = importlib.import_module("tiny.families")
        torch.manual_seed(0)
        self.model = families.built(comfy.supported_models.SD15(families.SD1))
        self.unet = self.peer.unet_like(self.model, share=True)
        autoencoder: Any = diffusers.AutoencoderKL
        self.their_vae = autoencoder(
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            block_out_channels=(128, 256, 512, 512),
            layers_per_block=2,
        )
        self.vae = comfy.sd.VAE(self.their_vae.requires_grad_(False).state_dict())
        config = transformers.CLIPTextConfig.from_json_file(COMFYUI / "comfy/sd1_clip_config.json")
        self.text_encoder = transformers.CLIPTextModel(config).requires_grad_(False)
        self.tokens = torch.randint(49000, (2, 77))
        self.texts = self.text_encoder(self.tokens)[0]
        self.weights_gb = (self.model.model_size() + self.vae.model_size()) / 1e9

    def diffusion(self, reduced_precision: bool) -> Any:
        host = importlib.import_module("pack.nodes.host.diffusion")
        guidance = host.Guidance([[self.texts[1:], {}]], [[self.texts[:1], {}]], CFG)
        return host.HostDiffusion(self.model, self.vae, guidance, reduced_precision)

    def their_latent(self, image: Tensor) -> Tensor:
        encoded = self.their_vae.encode(image.movedim(2, 0)[None] * 2 - 1)
        return encoded.latent_dist.mode() * self.peer.LATENT_SCALE


def measured(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, its CPU seconds, and the most gigabytes that the process held."""
    process, done, peak = psutil.Process(), threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.process_time()
    try:
        return work(), time.process_time() - start, peak / 1e9
    finally:
        done.set()


def training(models: Models, image: Tensor, repeats: int) -> None:
    """The first step of each side warms up, and shows that both compute the same loss."""
    dreambooth, steps = ours("refinement.dreambooth"), repeats + 1
    settings = ours("refinement.settings").TrainSettings(steps=steps)

    lessons, encoding = ours("refinement.lessons"), {}

    def our_steps(reduced: bool) -> tuple[float, float]:
        clock: list[float] = []
        with torch.inference_mode():
            diffusion = models.diffusion(reduced)
            start = time.process_time()
            examples = [dreambooth.Example.of(diffusion, [lessons.Lesson(image)])]
            encoding[reduced] = time.process_time() - start
            network = models.model.model.diffusion_model
            trained = dreambooth.train(
                network, examples, settings, lambda _: clock.append(time.process_time())
            )
        return trained.losses[0], (clock[-1] - clock[0]) / repeats

    def their_steps(reduced: bool) -> tuple[float, float]:
        generator = torch.Generator().manual_seed(settings.seed)
        timesteps = (dreambooth.timestep_shares(steps, generator) * 1000).round().long() - 1
        network = models.model.model.diffusion_model
        ours("refinement.tuning").Lora(network, settings.rank, generator, image.device)  # its draws
        weights = models.peer.add_lora(models.unet, settings.rank)
        optimiser, losses, clock = torch.optim.AdamW(weights.values(), 4e-4), [], []
        for timestep in timesteps:
            with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
                latent, text = models.their_latent(image), models.text_encoder(models.tokens[1:])[0]
                noise = torch.randn(latent.shape, generator=generator)
                inputs = latent.float(), text, noise, timestep[None]
                losses.append(models.peer.training_step(models.unet, optimiser, *inputs))
            clock.append(time.process_time())
        models.unet.delete_adapters("default")
        return losses[0], (clock[-1] - clock[0]) / repeats

    sides = {
        "diffusers, float32": lambda: their_steps(False),
        "ours, float32": lambda: our_steps(False),
    }
    if models.diffusion(True).bfloat16:
        sides["diffusers, bfloat16"] = lambda: their_steps(True)
        sides["ours, bfloat16"] = lambda: our_steps(True)
    results = []
    for name, side in sides.items():
        results.append(side())
        (their_loss, their_seconds), (loss, seconds) = results[0], results[-1]
        print(f"{name}: {seconds:.1f} s a step, {their_seconds / seconds:.2f}x; loss {loss:.4f}")
        if abs(loss / their_loss - 1) > 0.03:
            raise SystemExit("The two sides did not compute the same loss.")
    usual, theirs = ours("refinement.settings").TrainSettings.steps, THEIR_STEPS * results[0][1]
    whole = usual * results[1][1] + sum(lessons.VIEWS) * encoding[False]
    print(
        f"In float32, by these times: our {usual} steps with their crops' encoding take "
        f"{whole:.0f} s, or {whole / theirs:.0%} of the {theirs:.0f} s of their {THEIR_STEPS}."
    )


def decoder(side: int) -> None:
    """The backward pass of a decoder of SD1's size: with its blocks repeated, then all kept."""
    import comfy.sd

    families = importlib.import_module("tiny.families")
    host = importlib.import_module("pack.nodes.host.diffusion")
    vae, latent = comfy.sd.VAE(families.autoencoder()), torch.randn(1, 4, side // 8, side // 8)
    diffusion = host.HostDiffusion(families.networks.model(), vae, host.Guidance([], []))
    estimate = vae.memory_used_decode(latent.shape, vae.vae_dtype)

    def backward() -> None:
        with diffusion.recording():
            leaf = latent.clone().requires_grad_()
            torch.autograd.grad(diffusion.decode(leaf).sum(), leaf)

    # What the host says that decoding needs decides between the two.
    for name, claim, times in (
        ("repeated", 1e15, host.REPEATED_MEMORY),
        ("kept", 0, host.KEPT_MEMORY),
    ):
        vae.memory_used_decode = lambda *_, claim=claim: claim
        idle_gb = psutil.Process().memory_info().rss / 1e9
        _, seconds, gb = measured(backward)
        reserved_gb = times * estimate / 1e9
        print(f"{name}: {seconds:.1f} s, {gb - idle_gb:.1f} GB of {reserved_gb:.1f} reserved")


def refinement(models: Models, image: Tensor) -> None:
    """One pass from 30% noise, the Adaptive Wing loss, and its gradient at the embedding."""
    loop, side = ours("refinement.loop"), len(image)
    mask, person = ours("refinement.views").face_mask(side), ours("perception.region").Region
    networks = ours("core.weights").Models(MODELS / "diffbody")
    whole = person((side / 2, side / 2), 1.25 * side)
    losses = ours("refinement.losses").body_losses(image, whole, image, [], networks, None)
    task, presets = loop.Task(image, mask, losses), ours("refinement.settings").PRESETS
    with torch.inference_mode():
        generator = torch.Generator().manual_seed(0)
        masked = loop.first_pass(models.diffusion(False), task, presets["paper"], generator)

    @torch.inference_mode()
    def our_iteration(preset: str, reduced: bool) -> tuple[float, Tensor]:
        own = replace(masked, diffusion=models.diffusion(reduced))
        offset = own.diffusion.zero_offset()
        return loop.differentiate(task, own, own.run(offset), offset, presets[preset])[1:]

    def their_iteration() -> tuple[float, Tensor]:
        embedding = models.texts[1:].clone().requires_grad_()
        inputs = masked.mask.clone(), masked.noise.clone(), torch.cat([models.texts[:1], embedding])
        latent = models.peer.masked_pass(
            models.unet, models.their_latent(image), *inputs, STEPS, CFG
        )
        decoded = models.their_vae.decode(latent / models.peer.LATENT_SCALE).sample
        (loss,) = losses(task.pasted((decoded[0].movedim(0, 2) / 2 + 0.5).clamp(0, 1))).values()
        return loss.item(), torch.autograd.grad(loss, embedding)[0].flatten()

    # The smallest goes first, since a process does not give all of its memory back.
    idle_gb = psutil.Process().memory_info().rss / 1e9 - models.weights_gb
    results = {
        "ours, the default": measured(lambda: our_iteration("quick", True)),
        "ours, float32": measured(lambda: our_iteration("quick", False)),
        "ours, float32 and exact": measured(lambda: our_iteration("paper", False)),
        "diffusers": measured(their_iteration),
    }
    (their_loss, their_gradient), their_seconds, their_gb = results["diffusers"]
    for name, ((loss, gradient), seconds, gb) in results.items():
        cosine = torch.cosine_similarity(gradient, their_gradient, 0)
        print(
            f"{name}: {seconds:.1f} s, {their_seconds / seconds:.2f}x; {gb - idle_gb:.1f} GB, "
            f"{(gb - idle_gb) / (their_gb - idle_gb):.0%}; loss {loss:.5f}, cosine {cosine:.3f}"
        )
        if abs(loss / their_loss - 1) > 0.03:
            raise SystemExit("The two sides did not compute the same loss.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["training", "refinement", "decoder"])
    parser.add_argument("--side", type=int, help="in pixels: 256 for refinement, and else 512")
    parser.add_argument("--repeats", type=int, default=2, help="timed steps of training")
    arguments = parser.parse_args()
    side = arguments.side or (256 if arguments.work == "refinement" else 512)
    image = (
        torch.from_numpy(np.array(Image.open(EXAMPLE).convert("RGB").resize((side, side)))) / 255
    )
    if arguments.work == "training":
        training(Models(), image, arguments.repeats)
    elif arguments.work == "decoder":
        decoder(side)
    else:
        refinement(Models(), image)


if __name__ == "__main__":
    main()
