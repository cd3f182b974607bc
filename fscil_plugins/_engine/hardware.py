"""The device and the precision of a run, and seeded randomness on that device."""

import contextlib
import ctypes
import functools
import platform
from collections.abc import Iterator

import attrs
import torch
from loguru import logger

from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.randomness import restoring_global_generators, seed_global_generators
from .._common.settings import SETTINGS

_SEED_HEX_DIGITS = 15  # 60 bits fit in torch's seeds.

_REMEDY_FOR_CUDA = "If the card is an older one, install a build of torch for an older CUDA."

# The numbers of two parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_FREED_BYTES_KEPT = 2**30
_LARGEST_MMAP_THRESHOLD_OF_OLD_GLIBC = 32 * 2**20  # Up to version 2.34, it refuses more.


@attrs.frozen
class Hardware:
    """Where and how a run computes.

    Attributes:
        device: the device of its networks and classifiers.
        precision: that of its backbones: fp32, bf16 or int8.
        encodes_on_mps: whether Apple's GPU encodes the images. It has no float64, so all else stays on the CPU.
        is_auto: whether `auto` chose the precision.
    """

    device: torch.device
    precision: str
    encodes_on_mps: bool = False
    is_auto: bool = attrs.field(default=False, eq=False)

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        """Decide what `auto` means on this machine, and refuse what it can't do."""
        device = SETTINGS["device"].parse(device)
        precision = SETTINGS["precision"].parse(precision)
        if device == "auto":
            device = "cuda" if precision != "int8" and _has_usable_cuda() else "cpu"
        _refuse_unusable(device, precision)
        is_auto = precision == "auto"
        if is_auto:
            precision = "bf16" if _has_native_bf16(device) else "fp32"
        if device == "mps":
            return cls(torch.device("cpu"), precision, encodes_on_mps=True, is_auto=is_auto)
        return cls(torch.device(device), precision, is_auto=is_auto)

    @property
    def name(self) -> str:
        """The device as `--device` names it."""
        return "mps" if self.encodes_on_mps else self.device.type

    def plain(self) -> "Hardware":
        """Return the hardware that faster ways of encoding are checked against."""
        return Hardware(self.device, "fp32")

    def on_any_cpu(self) -> "Hardware":
        """Return what the same settings give on a CPU without native bf16. A GPU stays as it is.

        A fitted model works on this, so that its labels don't depend on the CPU.
        """
        return self.plain() if self.is_auto and self.name == "cpu" else self

    @contextlib.contextmanager
    def seeded(self, *identity: object) -> Iterator[torch.Generator]:
        """Yield a generator whose draws depend on `identity` alone.

        The global generators of torch, NumPy and Python are seeded for the block too, and are restored afterwards,
        because layers use them for their initial weights and for dropout.
        """
        seed = int(digest_of(*identity)[:_SEED_HEX_DIGITS], 16)
        with restoring_global_generators(self.device):
            seed_global_generators(seed, self.device)
            yield torch.Generator(self.device).manual_seed(seed)

    @contextlib.contextmanager
    def true_fp32(self) -> Iterator[None]:
        """Under fp32, turn TF32 off for the block. By default, CUDA's convolutions round their inputs to 10 bits."""
        would_use_tf32 = self.device.type == "cuda" and self.precision == "fp32" and torch.backends.cudnn.allow_tf32
        if not would_use_tf32:
            yield
            return
        torch.backends.cudnn.allow_tf32 = False
        try:
            yield
        finally:
            torch.backends.cudnn.allow_tf32 = True


def _has_native_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and cpu_has_native_bf16()


def cpu_has_native_bf16() -> bool:
    """Say whether the CPU has AVX-512 BF16, as all with AMX do too, and torch's oneDNN may use it.

    oneDNN's answer alone would include the CPUs on which it only emulates bf16, more slowly than fp32.
    """
    has_instructions = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def cpu_has_amx() -> bool:
    return torch.cpu.get_capabilities().get("amx_bf16", False)


@functools.cache
def _fault_of_cuda() -> str | None:
    """Run one kernel. torch finds any card, but each build of it has kernels for only some generations."""
    try:
        (torch.ones(1, device="cuda") + 1).item()
    except RuntimeError as error:
        return f"torch can't run on this GPU ({str(error).splitlines()[0]})."
    return None


def _has_usable_cuda() -> bool:
    if not torch.cuda.is_available():
        return False
    if fault := _fault_of_cuda():
        logger.warning("{} The CPU is used. {}", fault, _REMEDY_FOR_CUDA)
    return fault is None


def _refuse_unusable(device: str, precision: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise FscilError("torch finds no CUDA device. Use --device cpu or --device auto.")
    if device == "mps" and not torch.backends.mps.is_available():
        raise FscilError("torch finds no Apple GPU. Use --device cpu or --device auto.")
    if device != "cpu" and precision == "int8":
        raise FscilError("--precision int8 is for the CPU. Use bf16 on a GPU.")
    if device == "cuda" and (fault := _fault_of_cuda()):
        raise FscilError(f"{fault} {_REMEDY_FOR_CUDA} Or use --device cpu.")


def keep_freed_memory() -> None:
    """Let glibc keep up to 1 GiB of freed memory, for the rest of the process.

    Otherwise it hands a training step's activations back to the kernel, and the next step faults them in again.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, _FREED_BYTES_KEPT)
    accepted = libc.mallopt(_M_MMAP_THRESHOLD, _FREED_BYTES_KEPT)
    if not accepted:
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_MMAP_THRESHOLD_OF_OLD_GLIBC)
