"""Few-shot class-incremental learning from plugins.

The public interface consists of the names in `__all__` and of the modules `fscil_plugins.hookspecs`,
`fscil_plugins.training`, `fscil_plugins.testing` and `fscil_plugins.sklearn`. Each name is imported when it is first
used, so that importing the package imports no torch.
"""

import importlib
import os
from typing import TYPE_CHECKING

# ONNX Runtime sends events to its makers unless this is set before its import, which any plugin may bring about.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from ._benchmark.run import run
    from ._common.errors import FscilError
    from ._common.options import option
    from ._common.progress import progress
    from ._data.image_files import find_images
    from ._data.images import Canvases, Images
    from ._data.items import Benchmark, Data, Item
    from ._data.looks import Looks, find_looks
    from ._data.preprocessing import NormalisedImages, Pixels, Preprocessing
    from ._data.pseudo_sessions import PseudoSession, draw_pseudo_session
    from ._data.readable_names import readable_names
    from ._grid.from_python import grid
    from ._model.edits.review import Review
    from ._model.edits.undoing import purge, redo, undo
    from ._model.evaluation import Evaluation, Mistake, Rejection
    from ._model.model import Model, fit, load
    from ._model.predictions import Prediction
    from ._model.table import Photo
    from ._plugins.kinds import (
        Aggregator,
        Backbone,
        Classifier,
        Dataset,
        Method,
        Metric,
        Observer,
        Pin,
        Trainer,
        Weights,
        Wrapper,
    )
    from ._plugins.plugin import learned
    from ._plugins.presets import Preset
    from ._plugins.text_backbone import TextBackbone
    from ._results.report import report
    from ._results.result import Result
    from .hookspecs import Answers, Checkpoints, Queries, Session, Training, hookimpl

_NAMES_BY_MODULE = {
    "._benchmark.run": ["run"],
    "._common.errors": ["FscilError"],
    "._common.options": ["option"],
    "._common.progress": ["progress"],
    "._data.image_files": ["find_images"],
    "._data.images": ["Canvases", "Images"],
    "._data.items": ["Benchmark", "Data", "Item"],
    "._data.looks": ["Looks", "find_looks"],
    "._data.preprocessing": ["NormalisedImages", "Pixels", "Preprocessing"],
    "._data.pseudo_sessions": ["PseudoSession", "draw_pseudo_session"],
    "._data.readable_names": ["readable_names"],
    "._grid.from_python": ["grid"],
    "._model.evaluation": ["Evaluation", "Mistake", "Rejection"],
    "._model.model": ["Model", "fit", "load"],
    "._model.predictions": ["Prediction"],
    "._model.table": ["Photo"],
    "._model.edits.review": ["Review"],
    "._model.edits.undoing": ["purge", "redo", "undo"],
    "._plugins.kinds": [
        "Aggregator",
        "Backbone",
        "Classifier",
        "Dataset",
        "Method",
        "Metric",
        "Observer",
        "Pin",
        "Trainer",
        "Weights",
        "Wrapper",
    ],
    "._plugins.plugin": ["learned"],
    "._plugins.presets": ["Preset"],
    "._plugins.text_backbone": ["TextBackbone"],
    "._results.report": ["report"],
    "._results.result": ["Result"],
    ".hookspecs": ["Answers", "Checkpoints", "Queries", "Session", "Training", "hookimpl"],
}

# Type checkers and linters read this list, so it is written out.
__all__ = [
    "Aggregator", "Answers", "Backbone", "Benchmark", "Canvases", "Checkpoints", "Classifier", "Data", "Dataset",
    "Evaluation", "FscilError", "Images", "Item", "Looks", "Method", "Metric", "Mistake", "Model", "NormalisedImages",
    "Observer", "Photo", "Pin", "Pixels", "Prediction", "Preprocessing", "Preset", "PseudoSession", "Queries",
    "Rejection", "Result", "Review", "Session", "TextBackbone", "Trainer", "Training", "Weights", "Wrapper",
    "draw_pseudo_session", "find_images", "find_looks", "fit", "grid", "hookimpl", "learned", "load", "option",
    "progress", "purge", "readable_names", "redo", "report", "run", "undo",
]  # fmt: skip


def __getattr__(name: str) -> object:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
