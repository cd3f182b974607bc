"""Runs an fscil command as if the machine had a CUDA card: `python imitation.py run --plugins np ...`.

A tensor on the imitated card says that its device is "cuda", and hands its arithmetic to a twin on the CPU. So fscil
takes its CUDA branches, under CUDA's autocast, and gets real numbers. As on a card, mixing devices fails, random
numbers differ from the CPU's, and products round differently. No CUDA kernel runs, and nothing compiles.

`IMITATED_CARD=T4` gives it no bf16, and `IMITATED_FAULT=OPERATION:KIND` plants one of `FAULTS` in an operation.

This changes torch for good, through private functions, and therefore needs a process of its own.
"""

import collections
import contextlib
import graphlib
import os
import runpy
import types

import torch
import torchvision  # noqa: F401 - It has to register its operations before torch is changed.
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

CARD = torch.device("cuda", 0)
CARD_NAME = "An imitated card"

# These may take tensors from both devices. The indexed tensor, which comes first, decides where they run.
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")

ROUNDED_DIFFERENTLY = ("mm", "bmm", "addmm", "convolution", "convolution_backward")
DRAWS_SKIPPED = 7


def spoil_the_device(result):
    """A failed assertion in a kernel makes every later one fail too."""

    def fail(*args, **kwargs):
        raise RuntimeError("CUDA error: device-side assert triggered")

    globals()["run_operation"] = fail
    fail()


FAULTS = {
    "wrong": lambda result: tree_map_only(torch.Tensor, lambda tensor: 0.7 * tensor, result),
    "assertion": spoil_the_device,
    "crash": lambda result: os.kill(os.getpid(), 9),
}
FAULTY_OPERATION, _, FAULT = os.environ.get("IMITATED_FAULT", "").partition(":")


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
    if on_card and torch.Tag.nondeterministic_seeded in operation.tags:
        torch.rand(DRAWS_SKIPPED, generator=kwargs.get("generator"), device="cpu")
    result = operation(*twin_args, **twin_kwargs)
    if not on_card or result is None:
        return result
    if name in ROUNDED_DIFFERENTLY:
        result = tree_map_only(torch.Tensor, lambda tensor: tensor * (1 + 3e-7 * (1e4 * tensor).sin()), result)
    if name == FAULTY_OPERATION:
        result = FAULTS[FAULT](result)
    return return_and_correct_aliasing(operation, args, kwargs, tree_map_only(torch.Tensor, CardTensor, result))


class EveryOperation(TorchDispatchMode):
    """Also catches the operations that make a tensor on the card, which have no `CardTensor` among their arguments."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return run_operation(operation, args, kwargs or {})


def gradients_of_leaves(loss):
    """Walk autograd's graph, and return the gradient for each leaf's node.

    torch's own engine would ask the driver for a stream.
    """
    consumers = {loss.grad_fn: set()}
    unvisited = [loss.grad_fn]
    while unvisited:
        node = unvisited.pop()
        for earlier, _ in filter(lambda edge: edge[0], node.next_functions):
            if earlier not in consumers:
                unvisited.append(earlier)
            consumers.setdefault(earlier, set()).add(node)

    gradients = collections.defaultdict(dict, {loss.grad_fn: {0: torch.ones_like(loss)}})
    with torch.no_grad():
        for node in graphlib.TopologicalSorter(consumers).static_order():
            if hasattr(node, "variable"):
                continue
            given = gradients.pop(node, None)
            outputs = node(*map(given.get, range(len(node._input_metadata)))) if given else None
            outputs = outputs if isinstance(outputs, tuple) else [outputs]
            for (earlier, slot), gradient in zip(node.next_functions, outputs, strict=False):
                if earlier and gradient is not None:
                    wanted = earlier._input_metadata[slot]
                    gradient = gradient.sum_to_size(wanted.shape).to(wanted.dtype)
                    gradients[earlier][slot] = gradients[earlier].get(slot, 0) + gradient
    return {node: by_slot[0] for node, by_slot in gradients.items()}


@torch.no_grad()
def backward(loss, *args, **kwargs):
    for node, gradient in gradients_of_leaves(loss).items():
        node(gradient)


def grad(loss, leaves, **kwargs):
    found = {id(node.variable): gradient for node, gradient in gradients_of_leaves(loss).items()}
    return tuple(found.get(id(leaf), torch.zeros_like(leaf)) for leaf in tree_leaves(leaves))


def convert_module(module, convert, recurse=True, apply=torch.nn.Module._apply):
    """A parameter can't turn into a `CardTensor`, so one that moves is replaced. The others stay, as on a card."""
    for child in module.children():
        child._apply(convert)
    with torch.no_grad():
        moves = any(convert(parameter) is not parameter for parameter in module.parameters(recurse=False))
    torch.__future__.set_overwrite_module_params_on_conversion(moves)
    return apply(module, convert, recurse=False)


def answering(value):
    return lambda *args, **kwargs: value


def replace_the_driver():
    for name in ("_lazy_init", "manual_seed", "synchronize", "reset_peak_memory_stats", "set_rng_state"):
        setattr(torch.cuda, name, answering(None))
    is_old = os.environ.get("IMITATED_CARD") == "T4"
    torch.cuda.is_available = answering(True)
    torch.cuda.is_bf16_supported = answering(not is_old)
    torch.cuda.get_device_capability = answering((7, 5) if is_old else (9, 0))
    torch.cuda.get_device_properties = answering(types.SimpleNamespace(total_memory=16 * 2**30))
    torch.cuda.is_current_stream_capturing = answering(False)
    torch.cuda.current_device = torch.cuda.max_memory_allocated = answering(0)
    torch.cuda.get_device_name = answering(CARD_NAME)
    torch.cuda.get_rng_state = answering(torch.zeros(1))
    torch.accelerator.current_accelerator = answering(None)
    torch.backends.cudnn.enabled = False
    torch.autograd.backward, torch.autograd.grad = backward, grad
    torch.Tensor.pin_memory = lambda tensor: tensor
    torch.Generator = AnyDeviceGenerator

    torch._C._ensureCUDADeviceGuardSet()
    # `torch.tensor(..., device="cuda")` then makes its tensor on the CPU, and moves it.
    torch._C._set_only_lift_cpu_tensors(True)
    torch.nn.Module._apply = convert_module


# The second name is this file's in a process that fscil starts.
if __name__ in ("__main__", "__mp_main__"):
    replace_the_driver()
    MODES = contextlib.ExitStack()
    MODES.enter_context(EveryOperation())
    MODES.enter_context(sdpa_kernel(SDPBackend.MATH))
if __name__ == "__main__":
    runpy.run_module("fscil_plugins", run_name="__main__")
