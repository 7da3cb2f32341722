"""Our folders among the host's models, and our networks on its device."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import comfy.model_patcher
import comfy.utils
import folder_paths
from comfy import model_management as management
from torch import nn

from .progress import check_cancel

if TYPE_CHECKING:
    from ...diffbody_ops.core.weights import Models


def model_folder(name: str) -> Path:
    """`models/<name>`, unless extra_model_paths.yaml names another that exists."""
    default = Path(folder_paths.models_dir, name)
    folder_paths.add_model_folder_path(name, str(default))
    return next((p for p in map(Path, folder_paths.get_folder_paths(name)) if p.is_dir()), default)


def host_models() -> Models:
    """The networks' folder. A download shows on the running node's bar, and can be cancelled."""
    from ...diffbody_ops.core.weights import Models

    bar = comfy.utils.ProgressBar(1)

    def progress(done: int, total: int) -> None:
        check_cancel()
        bar.update_absolute(done, total)

    has_device = not management.is_device_cpu(management.get_torch_device())
    return Models(model_folder("diffbody"), progress, _load if has_device else None)


def _load(network: nn.Module, working_bytes: int) -> None:
    """The host makes room for the network, and takes it off again when it needs that room."""
    management.load_models_gpu([_patcher(network)], working_bytes, force_full_load=True)


@lru_cache(maxsize=2)  # the segmenter and the describer. The host holds a patcher only weakly.
def _patcher(network: nn.Module) -> comfy.model_patcher.ModelPatcher:
    devices = management.get_torch_device(), management.unet_offload_device()
    return comfy.model_patcher.ModelPatcher(network, *devices)
