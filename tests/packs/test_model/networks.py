"""Real host objects of SD1's topology, small enough to train on a CPU."""

import comfy.clip_vision
import comfy.controlnet
import comfy.model_patcher
import comfy.ops
import comfy.sd
import comfy.supported_models
import torch
from comfy import model_management as management
from comfy.t2i_adapter.adapter import Adapter_light
from torch import nn
from torch.nn import functional

WIDTH, MULTIPLIERS, CONTEXT = 32, [1, 1, 2, 2], 768
UNET = {
    "image_size": 32,
    "in_channels": 4,
    "out_channels": 4,
    "model_channels": WIDTH,
    "channel_mult": MULTIPLIERS,
    "num_res_blocks": [2, 2, 2, 2],
    "use_spatial_transformer": True,
    "transformer_depth": [1, 1, 1, 1, 1, 1, 0, 0],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [1] * 9 + [0] * 3,
    "context_dim": CONTEXT,
    "legacy": False,
    "adm_in_channels": None,
}


def fill(module, seed):
    """Seeded weights that keep a signal's scale. The host leaves its layers uninitialised."""
    generator = torch.Generator().manual_seed(seed)
    # Under dynamic VRAM, a layer has no weights until it is loaded.
    for layer in module.modules():
        if isinstance(layer, nn.Linear) and layer.weight is None:
            weight = torch.empty(layer.out_features, layer.in_features)
            layer.load_state_dict({"weight": weight}, strict=False)
        comfy.ops.materialize_meta_param(layer, ["weight"])
    for name, weight in module.named_parameters():
        if weight.ndim > 1:
            fan_in = 1 if "token_embedding" in name else weight[0].numel()
            values = torch.randn(weight.shape, generator=generator) / fan_in**0.5
        else:
            values = torch.full(weight.shape, float(name.endswith(("weight", "scale"))))
        weight.data.copy_(values)
    return module


def patcher(module):
    """As the stock loaders make it."""
    devices = management.get_torch_device(), management.unet_offload_device()
    return comfy.model_patcher.CoreModelPatcher(module.to(devices[1]), *devices)


def built(config, dtype=None):
    """A MODEL, by default in the precision that the host chooses for its device."""
    config.set_inference_dtype(dtype or management.unet_dtype(), None)
    base = config.get_model({}, device=torch.device("cpu"))
    fill(base.diffusion_model, 0)
    return patcher(base)


def model(family=comfy.supported_models.SD15, dtype=None, **changes):
    config = family(UNET | changes)
    config.unet_config["num_heads"], config.unet_config["num_head_channels"] = 2, -1
    return built(config, dtype)


def adapter():
    network = fill(Adapter_light([WIDTH * m for m in MULTIPLIERS], nums_rb=1, cin=3 * 64), 1)
    return comfy.controlnet.T2IAdapter(network.requires_grad_(False), 3, 8, "nearest-exact")


def _transformer(width, layers):
    sizes = {"hidden_size": width, "intermediate_size": 128, "projection_dim": width}
    return sizes | {"num_attention_heads": 2, "num_hidden_layers": layers}


def clip():
    """A text encoder with random weights, which the UNet learns to read."""
    target = comfy.supported_models.SD15(UNET).clip_target()
    options = {"clip_l_model_config": _transformer(CONTEXT, 1), "dtype": torch.float32}
    result = comfy.sd.CLIP(target, model_options=options)
    fill(result.cond_stage_model, 2)
    return result


def clip_vision():
    """A stand-in for CLIP with random weights: it tells pictures apart, but not by meaning."""
    config = {"hidden_act": "quick_gelu", "image_size": 64, "patch_size": 16, "num_channels": 3}
    config |= {"model_type": "clip_vision_model", **_transformer(64, 2)}
    result = comfy.clip_vision.ClipVisionModel(config)
    fill(result.model.float(), 3)
    return result


class Codec(nn.Module):
    """Needs no training: a latent is a block's mean colour and its slope of brightness."""

    def __init__(self, channels):
        super().__init__()
        basis = torch.zeros(channels, 3, 8, 8)
        basis[range(3), range(3)] = 1
        basis[3] = torch.linspace(-1, 1, 8)
        basis[:4] = functional.normalize(basis[:4].flatten(1)).view(4, 3, 8, 8)
        self.basis = nn.Parameter(basis, requires_grad=False)

    def encode(self, pixels):
        return functional.conv2d(pixels, self.basis.to(pixels.device), stride=8)

    def decode(self, latent):
        blocks = functional.conv_transpose2d(latent, self.basis.to(latent.device), stride=8)
        return functional.avg_pool2d(blocks, 5, 1, 2, count_include_pad=False)


def vae(channels=4):
    result = comfy.sd.VAE(sd={})  # it warns that it has no weights
    result.device, result.output_device = management.vae_device(), management.intermediate_device()
    result.vae_dtype = management.vae_dtype(result.device, result.working_dtypes)
    result.first_stage_model = Codec(channels).to(result.vae_dtype)
    result.patcher, result.latent_channels = patcher(result.first_stage_model), channels
    return result
