"""Measurements that need the host's own objects. The tests judge the figures."""

import hashlib
import importlib
import importlib.util
from dataclasses import replace
from pathlib import Path

import comfy.lora
import comfy.model_management
import comfy.utils
import folder_paths
import torch

import nodes

CPU = torch.device("cpu")


def ours(name):
    """A module of the pack, whose package the host names after its folder."""
    package = nodes.NODE_CLASS_MAPPINGS["DiffBodyPrompt"].__module__.removesuffix(".nodes.train")
    return importlib.import_module(f"{package}.{name}")


def refinement(name):
    return ours(f"diffbody_ops.refinement.{name}")


def peer():
    path = Path(__file__).resolve().parents[3] / "benchmarks" / "diffusers_peer.py"
    spec = importlib.util.spec_from_file_location("diffusers_peer", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_checkpoint():
    folder = Path(folder_paths.get_output_directory(), "checkpoints")
    folder.mkdir(parents=True, exist_ok=True)
    pack = nodes.NODE_CLASS_MAPPINGS["DiffBodyTestFamily"].__module__
    importlib.import_module(f"{pack}.families").write_checkpoint(folder / "random.safetensors")
    return str(folder / "random.safetensors")


def fingerprint(model, clip, vae):
    """A hash of what the three models compute, and of the state that the host keeps."""
    text = clip.encode_from_tokens_scheduled(clip.tokenize("a red coat"))
    latent = {"samples": vae.encode(torch.linspace(0, 1, 64 * 64 * 3).view(1, 64, 64, 3))}
    sampled = nodes.common_ksampler(model, 0, 2, 3.0, "euler", "simple", text, text, latent, 0.5)
    weights = list(model.model.parameters())
    outputs = text[0][0], vae.decode(sampled[0]["samples"]), *weights
    return {
        "hash": hashlib.sha256(b"".join(t.detach().numpy().tobytes() for t in outputs)).hexdigest(),
        "hooks": sum(len(module._forward_hooks) for module in model.model.modules()),
        "options": repr(model.model_options),
        "trainable": any(weight.requires_grad for weight in weights),
        "in_training": comfy.model_management.in_training,
    }


def random_state():
    return hashlib.sha256(torch.get_rng_state().numpy().tobytes()).hexdigest()


def losses_on_the_device():
    """From now on, the host's device runs the losses as a CUDA card would."""
    ours("nodes.host.judges").LOSS_DEVICES.add(comfy.model_management.get_torch_device().type)


def transformer_devices(unload=False):
    """Where the geometry's transformers are, of those that the host has loaded."""
    kind = ours("diffbody_ops.perception.transformer").Blocks
    loaded = [one.model for one in comfy.model_management.loaded_models()]
    if unload:
        comfy.model_management.unload_all_models()
    return [one.values[0].device.type for one in loaded if isinstance(one, kind)]


def device_operators():
    return sorted(importlib.import_module("device").OPERATORS)


def streamed_gradient_error(layer, axes):
    """The error in a layer's gradient when its weights' buffer is reused after the forward pass."""
    function, generator = getattr(torch, layer), torch.Generator().manual_seed(0)
    values, weight = (torch.randn(2, 2, *[n] * axes, generator=generator) for n in (5, 3))
    gradients = []
    for reused in (False, True):
        with ours("nodes.host.autograd").recording():
            leaf = values.clone().requires_grad_()
            total = function(leaf, weight).sum()
            if reused:
                with torch.inference_mode():
                    weight.zero_()
            gradients += torch.autograd.grad(total, leaf)
    return float((gradients[1] - gradients[0]).norm() / gradients[0].norm())


def repeated_decoder(model):
    """A small decoder of SD1's kind, with room and without: its gradients, and what it keeps."""
    families = importlib.import_module(
        f"{nodes.NODE_CLASS_MAPPINGS['DiffBodyTestFamily'].__module__}.families"
    )
    vae, host = families.networks.vae(), ours("nodes.host.diffusion")
    network = families.AutoencoderKL(ddconfig=families.AUTOENCODER | {"ch": 32}, embed_dim=4)
    vae.first_stage_model = families.fill(network, 0).to(vae.vae_dtype)
    vae.patcher = families.networks.patcher(network)
    diffusion = host.HostDiffusion(model, vae, host.Guidance([], []))
    start = torch.randn(1, 4, 8, 8, generator=torch.Generator().manual_seed(0))
    gradients, kept = [], []
    for estimate in (0, 10**15):
        vae.memory_used_decode = lambda *_, estimate=estimate: estimate
        with diffusion.recording():
            latent, before = start.to(diffusion.device).clone().requires_grad_(), _saved_bytes()
            total = diffusion.decode(latent).square().sum()
            kept.append(_saved_bytes() - before)
            gradients += torch.autograd.grad(total, latent)
    error = float((gradients[1] - gradients[0]).norm() / gradients[0].norm())
    patched = any("forward" in vars(layer) for layer in network.modules())
    return {"error": error, "kept": kept[1] / kept[0], "patched": patched}


def _saved_bytes():
    """What the recordings under way hold for their backward passes."""
    modes = torch.overrides._get_current_function_mode_stack()
    groups = [group for mode in modes for group in mode._saved.values()]
    return sum(max((one.tensor.nbytes for one in group), default=0) for group in groups)


def _first_pass(model, vae, positive, negative, task, grid, size):
    settings = refinement("settings").PRESETS["paper"]
    guidance = ours("nodes.host.diffusion").Guidance(positive, negative, 7.5)
    refiner = ours("nodes.host.refiner").Refiner(model, vae, guidance, settings, 256)
    diffusion, generator = refiner.diffusion(task, grid, size), torch.Generator().manual_seed(0)
    return refinement("loop").first_pass(diffusion, task, settings, generator), settings


def _task(step, image, mask, avatar, clip_vision, resolution, published=True):
    tasks, subject = refinement("tasks"), refinement("subject").Subject(avatar)
    judges = ours("nodes.host.judges").load_judges(CPU, clip_vision, "stand_in_identity.onnx")
    if step == "face":
        grid = tasks.face_grid(subject, resolution)
        inner = refinement("views").face_mask(grid.size[0])
        return tasks.face_task(image[0], inner, grid, subject, judges, published), grid
    grid = tasks.body_grid(mask[0], subject, resolution, False)
    task = tasks.body_task(image[0], mask[0], None, grid)
    return tasks.judged(task, grid, subject, judges, published), grid


def slopes(model, vae, positive, negative, image, mask, avatar, clip_vision, step, term):
    """A loss's slope along its gradient: by autograd, and by central differences."""
    task, grid = _task(step, image, mask, avatar, clip_vision, 192)
    every = task.losses
    task = replace(task, losses=lambda crop: {term: every(crop)[term]})
    masked, settings = _first_pass(model, vae, positive, negative, task, grid, avatar.camera.size)
    zero, differentiate = masked.diffusion.zero_offset(), refinement("loop").differentiate
    path = masked.run(zero)
    exact = differentiate(task, masked, path, zero, settings)[2]
    rough = differentiate(task, masked, path, zero, replace(settings, exact_gradient=False))[2]
    length = 0.01
    ahead, behind = (
        task.loss(
            task.picture(masked.diffusion, masked.run(sign * length * exact / exact.norm())[-1])
        )
        for sign in (1, -1)
    )
    return {
        "autograd": float(exact.norm()),
        "differences": float(ahead - behind) / (2 * length),
        "rough_cosine": float(torch.cosine_similarity(exact, rough, 0)),
    }


def loss_terms(image, mask, avatar, clip_vision, step):
    """The losses of the picture itself, and with a grey block over the middle of its crop."""
    task, _ = _task(step, image, mask, avatar, clip_vision, 256)
    height, width = task.mask.shape
    damaged = task.image.clone()
    damaged[height * 2 // 5 : height * 3 // 5, width // 4 : width * 3 // 4] = 0.5
    crops = task.image, damaged
    return [{name: float(term) for name, term in task.losses(crop).items()} for crop in crops]


def clip_vision_cosine(clip_vision, image):
    embedder = ours("nodes.host.judges").connected_embedder(clip_vision)
    theirs = clip_vision.encode_image(image).image_embeds
    return float(torch.cosine_similarity(embedder(image.movedim(3, 1)), theirs))


def pass_against_diffusers(model, vae, positive, negative, image, mask):
    task = refinement("loop").Task(image[0], mask[0])
    frame = ours("diffbody_ops.core.box").Box.of_image(task.image)
    grid = ours("diffbody_ops.core.pixels").Grid(frame, frame.size)
    masked, settings = _first_pass(model, vae, positive, negative, task, grid, frame.size)
    result, plain = masked.run(None)[-1], peer()
    texts = torch.cat([negative[0][0], positive[0][0]])
    inputs = masked.latent, masked.mask, masked.noise, texts, settings.steps, 7.5
    theirs = plain.masked_pass(plain.unet_like(model), *inputs)
    return {
        "difference": float((result - theirs).abs().max()),
        "change": float((result - masked.latent).abs().max()),
    }


def training_against_diffusers(model, clip, vae, image, method, steps):
    """Both sides' losses, and how their changes of the weights compare."""
    settings = refinement("settings").TrainSettings(method, steps, 1e-4, 4, reduced_precision=False)
    pictures = [([refinement("lessons").Lesson(image[0])], "a")]
    trained = ours("nodes.host.training").train_model(model, clip, vae, pictures, settings)
    text = clip.encode_from_tokens(clip.tokenize("a"))
    latent, plain = vae.encode(image) * 0.18215, peer()
    generator = torch.Generator().manual_seed(0)
    shares = refinement("dreambooth").timestep_shares(steps, generator)
    names = comfy.utils.unet_to_diffusers(model.model.model_config.unet_config)
    with torch.inference_mode(False):
        unet = plain.unet_like(model)
        before = {name: weight.clone() for name, weight in unet.state_dict().items()}
        if method == "lora":
            start = refinement("tuning").Lora(model.model.diffusion_model, 4, generator, CPU).layers
            for name, weight in plain.add_lora(unet, 4).items():
                if ".lora_A." in name:
                    layer = names[name.split(".lora_A.")[0] + ".weight"].removesuffix(".weight")
                    weight.data.copy_(start[layer][1])
        else:
            unet.requires_grad_(True)
        optimiser = torch.optim.AdamW([w for w in unet.parameters() if w.requires_grad], 1e-4)
        losses = []
        for timestep in (shares * 1000).round().long() - 1:
            noise = torch.randn(latent.shape, generator=generator)
            inputs = latent.clone(), text.clone(), noise, timestep[None].clone()
            losses.append(plain.training_step(unet, optimiser, *inputs))
    with torch.inference_mode(False), torch.no_grad():
        if method == "lora":
            unet.fuse_lora()
            unet.unload_lora()
    theirs = torch.cat([(unet.state_dict()[name] - old).flatten() for name, old in before.items()])
    tuned = ours("nodes.host.training").with_lora(model, trained.weights)
    keys = {name: f"diffusion_model.{names[name]}" for name in before}
    change = torch.cat(
        [
            comfy.lora.calculate_weight(tuned.patches.get(key, []), 0 * before[name], key).flatten()
            for name, key in keys.items()
        ]
    )
    error = float((change - theirs).norm() / theirs.norm())
    return {"ours": trained.losses, "theirs": losses, "weight_error": error}


def denoising_loss(model, clip, vae, avatar):
    """The training loss on noise that training has not seen, with nothing learnt meanwhile."""
    settings = refinement("settings").TrainSettings("lora", 16, 1e-12, seed=99)
    crops = refinement("lessons").lessons(avatar.body, 128, settings)
    pictures = list(zip(crops, refinement("prompts").prompts("person", "sks"), strict=True))
    losses = ours("nodes.host.training").train_model(model, clip, vae, pictures, settings).losses
    return sum(losses) / len(losses)
