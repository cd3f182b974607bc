"""The device, the precision and seeded randomness."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import attrs
import torch

from ._errors import FscilError
from ._files import content_key
from ._options import options_of
from ._settings import Settings


@attrs.frozen
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        settings = options_of(Settings)
        device, precision = settings["device"].parse(device), settings["precision"].parse(precision)
        if device == "auto":
            device = "cuda" if precision != "int8" and torch.cuda.is_available() else "cpu"
        if device == "cuda" and not torch.cuda.is_available():
            raise FscilError("torch finds no CUDA device. Use --device cpu or --device auto.")
        if device == "cuda" and precision == "int8":
            raise FscilError("--precision int8 is for the CPU. Use bf16 on CUDA.")
        if precision == "auto":
            native = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
            precision = "bf16" if native else "fp32"
        return cls(torch.device(device), precision)

    @contextlib.contextmanager
    def seeded(self, *identity: object) -> Iterator[torch.Generator]:
        """A generator that depends on `identity` alone.

        torch's global generators are seeded for the block too, and then restored, because layers initialise and drop
        out with them.
        """
        seed = int(content_key(*identity)[:15], 16)
        on_cuda = self.device.type == "cuda"
        with torch.random.fork_rng(devices=[self.device] if on_cuda else []):
            torch.default_generator.manual_seed(seed + 1)
            if on_cuda:
                torch.cuda.manual_seed(seed + 1)
            yield torch.Generator(self.device).manual_seed(seed)


def keep_freed_memory() -> None:
    """Let glibc keep up to 1 GiB of freed memory, for the rest of the process.

    Otherwise it hands a training step's activations back to the kernel, and the next step faults them in again.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter in (-1, -3):  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
            ctypes.CDLL(None).mallopt(parameter, 2**30)
