"""Few-shot class-incremental learning from plugins.

The names in `__all__`, `fscil_plugins.hookspecs` and `fscil_plugins.testing` are the public interface. They load on
first use, so that importing the package imports no torch.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._data.folder import find_images
    from ._data.table import Benchmark, Data, Item
    from ._errors import FscilError
    from ._images.batches import Canvases, Images
    from ._images.preprocessing import Preprocessing
    from ._model.model import Model, fit, load
    from ._model.prediction import Prediction
    from ._model.review import Review
    from ._options import option
    from ._plugin import (
        Aggregator,
        Backbone,
        Classifier,
        Dataset,
        Method,
        Observer,
        Preset,
        Trainer,
        Weights,
        learned,
    )
    from ._progress import progress
    from ._records import Checkpoints, Queries, Session, Training
    from ._result import Result
    from ._run import run
    from .hookspecs import hookimpl

_MODULES = {
    "_run": "run",
    "_result": "Result",
    "_model.model": "fit load Model",
    "_model.prediction": "Prediction",
    "_model.review": "Review",
    "_errors": "FscilError",
    "_plugin": "Aggregator Backbone Classifier Dataset Method Observer Preset Trainer Weights learned",
    "_options": "option",
    "hookspecs": "hookimpl",
    "_records": "Checkpoints Queries Session Training",
    "_images.batches": "Canvases Images",
    "_images.preprocessing": "Preprocessing",
    "_data.table": "Benchmark Data Item",
    "_data.folder": "find_images",
    "_progress": "progress",
}

__all__ = [
    "Aggregator", "Backbone", "Benchmark", "Canvases", "Checkpoints", "Classifier", "Data", "Dataset", "FscilError",
    "Images", "Item", "Method", "Model", "Observer", "Prediction", "Preprocessing", "Preset", "Queries", "Result",
    "Review", "Session", "Trainer", "Training", "Weights", "find_images", "fit", "hookimpl", "learned", "load",
    "option", "progress", "run",
]  # fmt: skip


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
