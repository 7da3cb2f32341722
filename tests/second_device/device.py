"""A second device for a machine that has none.

Its tensors lie in ordinary memory and the CPU's kernels compute them. But torch treats it as a GPU,
with a thread of its own for the backward pass, and it refuses what CUDA or MPS would: tensors of
two devices in one operation, a conversion to numpy, and float64.
"""

import ctypes
from functools import partial

import psutil
import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "npu"
OPERATORS = set()  # the names of all that have computed on the device

# DLPack's numbers for the two devices, and the place of that number in a DLTensor.
_CPU, _OURS, _DEVICE_FIELD = 1, 12, ctypes.sizeof(ctypes.c_void_p)
_CPU_KERNEL = torch.DispatchKeySet(torch.DispatchKey.CPU)
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")  # these take the CPU's indices
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_strided = partial(torch.ops.aten.as_strided.default.redispatch, _CPU_KERNEL)
_set = partial(torch.ops.aten.set_.source_Storage_storage_offset.redispatch, _CPU_KERNEL)


class _Backend:
    """What `torch.npu` answers."""

    is_available = is_initialized = staticmethod(lambda: True)
    _is_in_bad_fork = staticmethod(lambda: False)
    current_device, device_count = staticmethod(lambda: 0), staticmethod(lambda: 1)
    manual_seed_all = empty_cache = synchronize = staticmethod(lambda *_: None)
    get_device_name = staticmethod(lambda _: "simulated")
    get_amp_supported_dtype = staticmethod(lambda: [torch.float16, torch.bfloat16])
    mem_get_info = staticmethod(lambda _: (psutil.virtual_memory().total,) * 2)
    memory_stats = staticmethod(
        lambda _: {"reserved_bytes.all.current": 0, "active_bytes.all.current": 0}
    )


def _relabelled(tensor, device):
    """A tensor of the other device, over the same memory."""
    flat = _strided(tensor, [tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)
    capsule = torch.to_dlpack(flat)
    ctypes.c_int32.from_address(_pointer(capsule, b"dltensor") + _DEVICE_FIELD).value = device
    whole = torch._C._from_dlpack(capsule)
    return _set(
        whole, whole.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


def _to_device(tensor):
    if tensor.dtype == torch.float64:
        raise TypeError("The device has no float64.")
    return _relabelled(tensor, _OURS)


def _each(function, value):
    """On every tensor and device in a value. Torch's own tree_map would double the tests' time."""
    if isinstance(value, (list, tuple)):
        return type(value)([_each(function, item) for item in value])
    return function(value) if isinstance(value, (torch.Tensor, torch.device)) else value


def _compute(operator, *args, **kwargs):
    name, originals = operator.overloadpacket.__name__, {}
    OPERATORS.add(operator.name().removeprefix("aten::"))

    def lower(value):
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if value.is_cpu:
            is_index = name in _INDEXING and not value.is_floating_point() and value is not args[0]
            if value.ndim and not is_index and name != "copy_":
                raise RuntimeError(f"{operator} got tensors of two devices.")
            originals[id(value)] = value
            return value
        # An empty one may be an `out`, which the kernel must be able to resize.
        plain = (
            _relabelled(value, _CPU)
            if value.numel()
            else torch.empty(value.shape, dtype=value.dtype)
        )
        originals[id(plain)] = value
        return plain

    def lift(value):
        original = originals.get(id(value))
        if original is None:
            return _to_device(value)
        if original.shape != value.shape:
            _set(original, _to_device(value).untyped_storage(), 0, value.shape, value.stride())
        return original

    with torch._C.DisableTorchFunction(), torch._C._AutoDispatchBelowADInplaceOrView():
        named = {key: _each(lower, value) for key, value in kwargs.items()}
        return _each(lift, operator(*_each(lower, args), **named))


def _register():
    kernels = torch.library.Library("aten", "IMPL")
    names = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    for name in {*names, "aten::copy_", "aten::convolution", "aten::convolution_backward"}:
        if name.startswith("aten::"):
            base, _, overload = name.removeprefix("aten::").partition(".")
            operator = getattr(getattr(torch.ops.aten, base), overload or "default")
            only_strides = operator.is_view or base in ("set_", "is_set_to")
            kernel = partial(operator.redispatch, _CPU_KERNEL)
            kernels.impl(
                operator, kernel if only_strides else partial(_compute, operator), "PrivateUse1"
            )
    return kernels


def _set_data(weight, values):
    """Torch lets `weight.data = ...` cross only between the devices that it was built with."""
    if weight.device == values.device:
        torch.Tensor.data.__set__(weight, values)
    else:
        moved = torch.nn.Parameter(values, weight.requires_grad)
        vars(moved).update(vars(weight))
        torch.utils.swap_tensors(weight, moved)


torch.nn.Parameter.data = property(torch.Tensor.data.__get__, _set_data)
_setup_privateuseone_for_python_backend(NAME, _Backend())
_KERNELS = _register()
