"""The memory that is left to the host."""

import comfy.model_management
import torch

# The rest is for the work on the item at hand.
USABLE_SHARE = 0.85


def free_bytes() -> int:
    return int(USABLE_SHARE * comfy.model_management.get_free_memory(torch.device("cpu")))
