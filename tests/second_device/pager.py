"""Stands in for comfy-aimdo, the CUDA library under ComfyUI's dynamic VRAM.

That is the default on NVIDIA cards. A layer's weights are paged in for its forward pass, and may be
taken away as soon as it unpins them. Here they always are, and NaN is left in their place.
"""

import ctypes
import itertools
import mmap
from pathlib import Path

import comfy_aimdo.control
import comfy_aimdo.host_buffer
import comfy_aimdo.model_mmap
import comfy_aimdo.model_vbar
import comfy_aimdo.torch
import device
import torch

_NAN_BYTE = 0xFF  # in every floating type
_signatures = itertools.count(1)


class _Pages:
    """A model's range of addresses."""

    def __init__(self, *_):
        pass

    def alloc(self, size):
        return self, torch.empty(size, dtype=torch.uint8, device=device.NAME), size

    def fault(self, *_):
        """A new signature tells the host that it must fill the pages again."""
        return (ctypes.c_uint32 * 1)(next(_signatures))

    def unpin(self, pages, size):
        ctypes.memset(pages.data_ptr(), _NAN_BYTE, size)

    prioritize = loaded_size = free_memory = staticmethod(lambda *_: 0)


class _HostBuffer:
    """Pinned memory, which stays empty under --disable-pinned-memory."""

    size = 0

    def __init__(self, *_):
        pass


class _MappedFile:
    def __init__(self, path):
        with Path(path).open("rb") as file:
            self.map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    def get(self):
        return ctypes.addressof(ctypes.c_uint8.from_buffer(self.map))

    # With no handle, the host copies from the map.
    get_file_handle = bounce = staticmethod(lambda: None)


comfy_aimdo.control.init_devices = lambda _: True
comfy_aimdo.host_buffer.HostBuffer = _HostBuffer
comfy_aimdo.model_mmap.ModelMMAP = _MappedFile
comfy_aimdo.model_vbar.ModelVBAR = _Pages
comfy_aimdo.torch.aimdo_to_tensor = lambda allocation, _: allocation[1]
