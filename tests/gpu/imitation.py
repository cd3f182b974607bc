"""Runs an fscil command as if the machine had a CUDA card: `python imitation.py run --plugins np ...`.

A tensor on the imitated card says that its device is "cuda", and hands its arithmetic to a twin on the CPU. So fscil
takes its CUDA branches, under CUDA's autocast, and gets real numbers. An operation that mixes devices fails, as it does
on a card. No CUDA kernel runs, and `backward` does nothing, since autograd would ask the driver for a stream.

This changes torch for good, through private functions, and therefore needs a process of its own.
"""

import runpy

import torch
import torchvision  # noqa: F401 - It has to register its operations before torch is changed.
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

CARD = torch.device("cuda", 0)
CARD_NAME = "An imitated card"

# These may take tensors from both devices. The indexed tensor, which comes first, decides where they run.
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")


class CardTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, twin):
        layout = {"strides": twin.stride(), "storage_offset": twin.storage_offset(), "dtype": twin.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, twin.shape, device=CARD, **layout)
        tensor.twin = twin
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run_operation(operation, args, kwargs or {})

    def tolist(self):
        return self.twin.tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(copy, self.requires_grad)
        return copy


class AnyDeviceGenerator(torch.Generator):
    """A generator of the CPU that reports the device which it was asked for."""

    # An operation gets a new Python object for the generator, so the device is looked up by the address behind it.
    by_address = {}  # noqa: RUF012

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.asked_for = torch.device(device)
        self.by_address[self._cdata] = self

    @property
    def device(self):
        return self.asked_for


def has_result_on_card(name, args, kwargs):
    if kwargs.get("device") is not None:
        return torch.device(kwargs["device"]).type == "cuda"
    if name == "copy_" or name in INDEXING:
        return isinstance(args[0], CardTensor)
    return any(isinstance(argument, CardTensor) for argument in tree_leaves((args, kwargs)))


def refuse_mixed_devices(name, args, kwargs, on_card):
    is_transfer = name == "copy_" or kwargs.get("device") is not None
    for argument in tree_leaves((args, kwargs)):
        if isinstance(argument, AnyDeviceGenerator.__base__):
            generator = AnyDeviceGenerator.by_address.get(argument._cdata, argument)
            is_allowed = (generator.device.type == "cuda") == on_card
        elif isinstance(argument, CardTensor):
            is_allowed = on_card or is_transfer
        elif isinstance(argument, torch.Tensor):
            is_allowed = not on_card or is_transfer or name in INDEXING or argument.dim() == 0
        else:
            is_allowed = True
        if not is_allowed:
            raise RuntimeError(f"{name} got arguments from two devices")


def run_operation(operation, args, kwargs):
    name = operation.overloadpacket.__name__
    on_card = has_result_on_card(name, args, kwargs)
    refuse_mixed_devices(name, args, kwargs, on_card)

    twin_args, twin_kwargs = tree_map_only(CardTensor, lambda tensor: tensor.twin, (args, kwargs))
    if on_card and "device" in kwargs:
        twin_kwargs["device"] = torch.device("cpu")
    result = operation(*twin_args, **twin_kwargs)
    if not on_card or result is None:
        return result
    return return_and_correct_aliasing(operation, args, kwargs, tree_map_only(torch.Tensor, CardTensor, result))


class EveryOperation(TorchDispatchMode):
    """Also catches the operations that make a tensor on the card, which have no `CardTensor` among their arguments."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return run_operation(operation, args, kwargs or {})


def answering(value):
    return lambda *args, **kwargs: value


def replace_the_driver():
    for name in ("_lazy_init", "manual_seed", "synchronize", "reset_peak_memory_stats", "set_rng_state"):
        setattr(torch.cuda, name, answering(None))
    torch.cuda.is_available = torch.cuda.is_bf16_supported = answering(True)
    torch.cuda.is_current_stream_capturing = answering(False)
    torch.cuda.current_device = torch.cuda.max_memory_allocated = answering(0)
    torch.cuda.get_device_name = answering(CARD_NAME)
    torch.cuda.get_rng_state = answering(torch.zeros(1))
    torch.accelerator.current_accelerator = answering(None)
    torch.backends.cudnn.enabled = False
    torch.autograd.backward = answering(None)
    torch.Tensor.pin_memory = lambda tensor: tensor
    torch.Generator = AnyDeviceGenerator

    torch._C._ensureCUDADeviceGuardSet()
    # `torch.tensor(..., device="cuda")` then makes its tensor on the CPU, and moves it.
    torch._C._set_only_lift_cpu_tensors(True)
    # `Module.to` then makes new parameters. It can't turn the old ones into `CardTensor`s.
    torch.__future__.set_overwrite_module_params_on_conversion(True)


if __name__ == "__main__":
    replace_the_driver()
    with EveryOperation(), sdpa_kernel(SDPBackend.MATH):
        runpy.run_module("fscil_plugins", run_name="__main__")
