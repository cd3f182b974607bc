"""Decides on which hardware, in which precision and through which runtime a network encodes."""

import functools
from collections.abc import Iterable, Sequence

import attrs
from loguru import logger

from ..._common.cache import CacheEntry, optional_write
from ..._common.digests import digest_of
from ..._common.errors import FscilError
from ..._common.files import write_text
from ..._data.lazy_image import LazyImage
from ..hardware import Hardware
from ..networks.network import Network
from . import fidelity
from .adapting import network_for
from .compiling import compiled_runtime
from .encode_hook import EncodeHook
from .runtimes import EagerRuntime, OnnxRuntime, Runtime

# Compiling repays itself from this many images x pixels x parameters: about 360 images for a ViT-S at 224 pixels.
_WORTH_COMPILING = 4e14


@attrs.frozen(eq=False, slots=False)
class Way:
    """One way to encode with a network. All its runtimes give the same features, which have one key in the cache.

    Attributes:
        fault: what is wrong with the faster way that the user's settings ask for, if this one stands in for that.
    """

    network: Network
    hardware: Hardware
    fault: str = ""

    def cache_entry(self, part: str) -> CacheEntry:
        key = digest_of(self.network.identity, self.hardware.name, self.hardware.precision)
        return CacheEntry(part, key, self.network.fresh_token)

    @property
    def takes_graphs(self) -> bool:
        return self.hardware.name == "cpu" and self.hardware.precision in ("fp32", "int8")

    @functools.cached_property
    def eager(self) -> EagerRuntime:
        module = EncodeHook(self.network, network_for(self.hardware, self.network.module))
        return EagerRuntime(module, self.network.branch.preprocessing, self.hardware)

    @functools.cached_property
    def compiled(self) -> OnnxRuntime | str:
        """The runtime of its graph, or else why it has none."""
        try:
            return compiled_runtime(self.network, self.cache_entry("graphs"), int8=self.hardware.precision == "int8")
        except Exception as error:  # The exporter raises many types.
            return f"can't be compiled ({type(error).__name__})"

    def runtime_for(self, images: int) -> Runtime:
        """Return the fastest runtime for this many images."""
        if self.takes_graphs and self._repays_a_graph(images) and isinstance(self.compiled, OnnxRuntime):
            return self.compiled
        return self.eager

    def _repays_a_graph(self, images: int) -> bool:
        if self.hardware.precision == "int8" or "compiled" in vars(self) or self.cache_entry("graphs").has(".onnx"):
            return True
        parameters = sum(parameter.numel() for parameter in self.network.module.parameters())
        return images * self.network.branch.preprocessing.size**2 * parameters >= _WORTH_COMPILING


def checked_way(asked: Way, images: Iterable[LazyImage], *, remember: bool) -> Way:
    """Try a reduced precision, or Apple's GPU, on a few images. Return that way if it holds, and else plain fp32."""
    plain = Way(asked.network, asked.hardware.plain())
    if asked.hardware == plain.hardware:
        return asked
    sample = fidelity.sample_of(images)
    fault = _remembered_fault(asked, plain, sample) if remember else _find_fault(asked, plain, sample)
    if not fault:
        return asked
    place = "" if asked.hardware.name == plain.hardware.name else " on the CPU"
    note = f"'{asked.network.branch.alias}' {fault}, so it ran in fp32{place}."
    logger.warning("{}", note)
    return attrs.evolve(plain, fault=note)


def _remembered_fault(asked: Way, plain: Way, sample: Sequence[LazyImage]) -> str:
    """A run from the cache decides as the run before it did, without building the network."""
    entry = asked.cache_entry("features")
    file = entry.path(f".{digest_of([image.digest for image in sample])}.fault")
    with entry.locked():
        if file.exists():
            return file.read_text("utf-8")
    fault = _find_fault(asked, plain, sample)
    if fault != vars(asked).get("compiled"):  # Compiling may have failed for a passing reason, such as a full disk.
        with entry.locked(), optional_write():
            write_text(file, fault)
    return fault


def _find_fault(asked: Way, plain: Way, sample: Sequence[LazyImage]) -> str:
    """Return what is wrong with the faster way, or nothing."""
    if asked.takes_graphs and isinstance(asked.compiled, str):
        return asked.compiled
    how = (
        f"in {asked.hardware.precision}" if asked.hardware.name == plain.hardware.name else f"on {asked.hardware.name}"
    )
    try:
        fast, exact = asked.runtime_for(len(sample)), plain.eager
        with asked.network.encoding():
            cosine = fidelity.least_cosine(fast, exact, sample)
    except (FscilError, RuntimeError, TypeError) as error:
        # Apple's GPU lacks some operations, and not all code takes bf16. Any other failure comes in fp32 too.
        with asked.network.encoding():
            list(plain.eager.run(sample))
        return f"fails {how} ({type(error.__cause__ or error).__name__})"
    if cosine < fidelity.LEAST_COSINE:
        return f"gives other features {how} (their least cosine with fp32's is {cosine:.2f})"
    return ""
