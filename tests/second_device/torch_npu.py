"""With this folder on its path, ComfyUI takes the simulated device for an Ascend card."""

import device  # noqa: F401
import pager  # noqa: F401
import torch

torch.version.cuda = None  # or the host would ask NVIDIA's driver about the card
torch.corex = True  # the host then keeps its own float64 off the device, as it does for MPS
