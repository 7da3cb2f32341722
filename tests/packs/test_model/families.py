"""Untrained models of the host's other families, as small as they can be built."""

import comfy.cldm.cldm
import comfy.controlnet
import comfy.ldm.wan.vae
import comfy.model_management
import comfy.sd
import comfy.supported_models as supported
import safetensors.torch
import torch
from comfy.ldm.models.autoencoder import AutoencoderKL

from . import networks
from .networks import CONTEXT, UNET, built, fill

_FLUX = {
    **{"image_model": "flux", "in_channels": 16, "out_channels": 16, "patch_size": 2},
    **{"vec_in_dim": CONTEXT, "context_in_dim": CONTEXT, "hidden_size": 64, "mlp_ratio": 2.0},
    **{"num_heads": 2, "depth": 1, "depth_single_blocks": 1, "axes_dim": [8, 12, 12]},
    **{"theta": 10000, "qkv_bias": True, "guidance_embed": True, "txt_ids_dims": []},
}
_QWEN = {
    **{"image_model": "qwen_image", "in_channels": 64, "num_layers": 1, "num_attention_heads": 2},
    **{"attention_head_dim": 32, "joint_attention_dim": CONTEXT, "axes_dims_rope": (8, 12, 12)},
}
SD1 = UNET | {"model_channels": 320, "channel_mult": [1, 2, 4, 4], "context_dim": 768}
AUTOENCODER = {
    **{"double_z": True, "z_channels": 4, "resolution": 256, "in_channels": 3, "out_ch": 3},
    **{"ch": 128, "ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": []},
}


def _wan_vae():
    network = comfy.ldm.wan.vae.WanVAE(4, 16, temperal_downsample=[False, True, True])
    weights = fill(network, 0).state_dict()
    return comfy.sd.VAE({k: torch.ones_like(v) if "gamma" in k else v for k, v in weights.items()})


def autoencoder():
    """The weights of SD1's VAE at its full size."""
    return fill(AutoencoderKL(ddconfig=AUTOENCODER, embed_dim=4), 0).state_dict()


def _stored_as(dtype):
    """The host casts each weight as it is used, as it does when it streams them to a GPU."""
    model = networks.model()
    model.model.diffusion_model.to(dtype)
    model.set_model_compute_dtype(torch.float32)
    return model


_XL = {"adm_in_channels": CONTEXT + 1536, "num_classes": "sequential"}
FAMILIES = {
    "inpainting": lambda: (networks.model(in_channels=9), networks.vae()),
    "pix2pix": lambda: (
        networks.model(supported.SD15_instructpix2pix, in_channels=8),
        networks.vae(),
    ),
    "sdxl": lambda: (networks.model(supported.SDXL, **_XL), networks.vae()),
    "flux": lambda: (built(supported.Flux(_FLUX)), networks.vae(16)),
    "flux_fill": lambda: (
        built(supported.FluxInpaint(_FLUX | {"in_channels": 96})),
        networks.vae(16),
    ),
    "qwen": lambda: (built(supported.QwenImage(_QWEN)), _wan_vae()),
    "quantised": lambda: (_stored_as(torch.float8_e4m3fn), networks.vae()),
    "half": lambda: (_stored_as(torch.float16), networks.vae()),
}


def controlnet():
    config = {name: value for name, value in UNET.items() if name != "out_channels"}
    network = fill(comfy.cldm.cldm.ControlNet(**config, hint_channels=3, num_heads=2), 4)
    device = comfy.model_management.get_torch_device()
    return comfy.controlnet.ControlNet(network.requires_grad_(False), load_device=device)


def write_checkpoint(path):
    """A file that the stock loader takes for SD1: one level of its UNet, and its whole VAE."""
    one_level = {"channel_mult": [1], "num_res_blocks": [1], "transformer_depth": [1]}
    model = built(supported.SD15(SD1 | one_level | {"transformer_depth_output": [1, 1]}))
    text = supported.SD15(SD1).clip_target().clip(dtype=torch.float16).clip_l.transformer
    parts = {
        "model.diffusion_model.": model.model.diffusion_model.state_dict(),
        "first_stage_model.": autoencoder(),
        "cond_stage_model.transformer.": fill(text, 0).state_dict(),
    }
    weights = {start + k: v.half() for start, part in parts.items() for k, v in part.items()}
    safetensors.torch.save_file(weights, path)
