"""The device and the precision of a run, and seeded randomness on that device."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import attrs
import torch
from loguru import logger

from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.randomness import restoring_global_generators, seed_global_generators
from .._common.settings import SETTINGS
from .cards import obstacle_to_cuda

_SEED_HEX_DIGITS = 15  # 60 bits fit in torch's seeds.

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}

# Cards have tensor cores from this generation on. Before it, fp16 is no faster than fp32, or far slower.
_FIRST_CAPABILITY_WITH_FAST_FP16 = (7, 0)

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
        precision: that of its backbones: fp32, bf16, fp16 or int8. The last two only encode, and train in fp32.
        encodes_on_mps: whether Apple's GPU encodes the images. It has no float64, so all else stays on the CPU.
        is_auto: whether `auto` chose the precision.
        idle_card: why `auto` has passed over the machine's card, if it has.
    """

    device: torch.device
    precision: str
    encodes_on_mps: bool = False
    is_auto: bool = attrs.field(default=False, eq=False)
    idle_card: str = attrs.field(default="", eq=False)

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        """Decide what `auto` means on this machine, and refuse what it can't do."""
        device = SETTINGS["device"].parse(device)
        precision = SETTINGS["precision"].parse(precision)
        idle_card = ""
        if device == "auto" and precision == "int8":
            device = "cpu"
        elif device == "auto":
            obstacle = obstacle_to_cuda()
            device = "cpu" if obstacle else "cuda"
            idle_card = obstacle.cause if obstacle and obstacle.wastes_a_card else ""
        _refuse_unusable(device, precision)
        is_auto = precision == "auto"
        if is_auto:
            precision = _fastest_precision(device)
        if device == "mps":
            return cls(torch.device("cpu"), precision, encodes_on_mps=True, is_auto=is_auto)
        return cls(torch.device(device), precision, is_auto=is_auto, idle_card=idle_card)

    @property
    def name(self) -> str:
        """The device as `--device` names it."""
        return "mps" if self.encodes_on_mps else self.device.type

    def __str__(self) -> str:
        threads = torch.get_num_threads()
        place = f"the CPU with {threads} thread{'s' if threads > 1 else ''}"
        if self.name == "cuda":
            place = f"the GPU {torch.cuda.get_device_name(self.device)}"
        elif self.name == "mps":
            place = f"Apple's GPU and {place}"
        return f"{place}, in {self.precision}"

    def announce(self) -> None:
        """Tell the user where the work will be done. Each command does so before it starts."""
        logger.info("Computing on {}", self)
        if self.idle_card:
            logger.warning("{}", self.idle_card)

    def autocast(self) -> torch.autocast:
        """Return the context in which a backbone encodes in this precision."""
        half_type = _HALF_TYPES.get(self.precision)
        return torch.autocast(self.name, half_type, enabled=half_type is not None)

    def in_fp32(self) -> "Hardware":
        """Return the same devices in fp32. Unlike `plain`, it keeps Apple's GPU."""
        return attrs.evolve(self, precision="fp32")

    def plain(self) -> "Hardware":
        """Return the hardware that faster ways of encoding are checked against."""
        return Hardware(self.device, "fp32", idle_card=self.idle_card)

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


def _fastest_precision(device: str) -> str:
    if device != "cuda":
        return "bf16" if device == "cpu" and cpu_has_native_bf16() else "fp32"
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return "bf16"
    return "fp16" if torch.cuda.get_device_capability() >= _FIRST_CAPABILITY_WITH_FAST_FP16 else "fp32"


def cpu_has_native_bf16() -> bool:
    """Say whether the CPU has AVX-512 BF16, as all with AMX do too, and torch's oneDNN may use it.

    oneDNN's answer alone would include the CPUs on which it only emulates bf16, more slowly than fp32.
    """
    has_instructions = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def cpu_has_amx() -> bool:
    return torch.cpu.get_capabilities().get("amx_bf16", False)


def _refuse_unusable(device: str, precision: str) -> None:
    if device == "cuda" and (obstacle := obstacle_to_cuda()):
        raise FscilError(f"{obstacle.cause} To go on without a GPU, use --device cpu.")
    if device == "mps" and not torch.backends.mps.is_available():
        raise FscilError("torch finds no Apple GPU. Use --device cpu or --device auto.")
    if device != "cpu" and precision == "int8":
        raise FscilError("--precision int8 is for the CPU. Use --precision auto on a GPU.")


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
