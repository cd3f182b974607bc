"""Gets pictures' features: from the cache where it has them, and otherwise from the fastest runtime."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from loguru import logger
from torch import Tensor

from .._errors import FscilError, listing
from .._files import cache_folder, content_key
from .._images.picture import Picture, damaged
from .._progress import progress
from .._streams import chunks
from . import graphs
from .extractor import Encoding, Extractor
from .runtimes import Compiled, Eager, Runtime
from .store import FeatureStore

# Images x pixels x parameters from which compiling repays itself: about 360 images for a ViT-S at 224 pixels.
_WORTH_COMPILING = 4e14

# Images between two writes to the cache, which is the most that a kill loses.
_COMMIT_EVERY = {"cpu": 128, "cuda": 4096}


class Encoder:
    def __init__(self, extractor: Extractor) -> None:
        self.extractor = extractor
        self.precision = extractor.hardware.precision
        self.encoded = 0
        self.notes: list[str] = []
        self._runtime: Runtime | None = None
        self._can_compile = extractor.hardware.device.type == "cpu" and self.precision != "bf16"

    @property
    def _key(self) -> str:
        return content_key(self.extractor.identity, self.precision)

    def count_cached(self, pictures: Sequence[Picture]) -> int:
        found = FeatureStore(self._key).read(picture.digest for picture in pictures)
        return sum(picture.digest in found for picture in pictures)

    def features(self, pictures: Sequence[Picture], *, cache: bool = True) -> Tensor:
        """`[N, D]`, on the device. Damaged pictures are named together, after the others are done and cached."""
        unique = {picture.digest: picture for picture in pictures}
        found = FeatureStore(self._key).read(unique) if cache else {}
        if missing := [picture for digest, picture in unique.items() if digest not in found]:
            runtime = self._choose_runtime(len(missing))
            if cache:
                logger.info("Encoding {} images with {}", len(missing), self.extractor.part.backbone.alias)
            found |= self._encode(missing, runtime, FeatureStore(self._key) if cache else None)
            if len(found) < len(unique):
                raise damaged(filter(None, (picture.problem() for picture in pictures if picture.digest not in found)))
        features = np.stack([found[picture.digest] for picture in pictures])
        return torch.from_numpy(features).to(self.extractor.hardware.device)

    def _encode(self, pictures: list[Picture], runtime: Runtime, store: FeatureStore | None) -> dict[str, np.ndarray]:
        alias = self.extractor.part.backbone.alias
        found: dict[str, np.ndarray] = {}
        with progress(f"Encoding with {alias}", len(pictures)) as advance:
            for chunk in chunks(pictures, _COMMIT_EVERY[self.extractor.hardware.device.type]):
                with store.lock if store else contextlib.nullcontext():
                    if store:  # Another process may have done them meanwhile.
                        found |= store.read(picture.digest for picture in chunk)
                    todo = [picture for picture in chunk if picture.digest not in found]
                    advance(len(chunk) - len(todo))
                    new: dict[str, np.ndarray] = {}
                    for done, features in runtime.run(todo):
                        if not np.isfinite(features).all():
                            names = listing(picture.name for picture in done)
                            raise FscilError(f"'{alias}' gave NaN or infinite features for {names}.")
                        new.update(zip((picture.digest for picture in done), features, strict=True))
                        advance(len(done))
                    if store:
                        store.write(new)
                found |= new
                self.encoded += len(new)
        return found

    def _choose_runtime(self, images: int) -> Runtime:
        extractor, how = self.extractor, self.extractor.setup.preprocessing
        if self._can_compile and not isinstance(self._runtime, Compiled):
            graph = cache_folder("graphs") / f"{self._key}.onnx"
            if graph.exists() or self.precision == "int8" or self._work(self.encoded + images) >= _WORTH_COMPILING:
                try:
                    self._runtime = self._compiled(graph)
                except Exception as error:  # The exporter raises many types.
                    self._can_compile, self.precision = False, "fp32"
                    alias = extractor.part.backbone.alias
                    self.notes.append(
                        f"'{alias}' can't be compiled ({type(error).__name__}), so it ran eagerly in fp32."
                    )
                    logger.warning("{}", self.notes[-1])
        if self._runtime is None:
            self._runtime = Eager(Encoding(extractor.network, extractor.part), how, extractor.hardware)
        return self._runtime

    def _work(self, images: int) -> int:
        parameters = sum(parameter.numel() for parameter in self.extractor.network.parameters())
        return images * self.extractor.setup.preprocessing.size**2 * parameters

    def _compiled(self, graph: Path) -> Compiled:
        extractor, how, int8 = self.extractor, self.extractor.setup.preprocessing, self.precision == "int8"
        graph.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(graph.with_suffix(".lock")):
            if graph.exists():
                with contextlib.suppress(Exception):  # A damaged graph is made again.
                    return Compiled(graph, how, int8)
            logger.info("Compiling {} for the CPU, once", extractor.part.backbone.alias)
            example = torch.zeros(2, 3, how.size, how.size, device="cpu")
            module = Encoding(extractor.network, extractor.part)
            graphs.save(graphs.export(module, [example], ["images"], ["features"]), graph, int8=int8)
        return Compiled(graph, how, int8)
