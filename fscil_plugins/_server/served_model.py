"""A model file that is predicted from and edited at the same time, by this process and by others."""

import gc
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import attrs
from loguru import logger

from .._common.errors import USER_ERRORS
from .._model.edits import history
from .._model.edits.undoing import undo
from .._model.files import model_file
from .._model.model import Model

T = TypeVar("T")


@attrs.frozen
class Outcome(Generic[T]):
    """What an edit returned, and the warnings that it logged."""

    value: T
    warnings: list[str]


class ServedModel:
    """Holds the model as its file has it. An edit is made on a copy, which takes its place once it is saved."""

    def __init__(self, path: Path, load: Callable[[], Model]) -> None:
        self.path = path
        self._load = load
        self._lock = threading.RLock()  # It is held while the file and the model in memory may disagree.
        self._version = model_file.version_on_disk(path)
        self._model = self._ready_model()

    def _ready_model(self) -> Model:
        model = self._load()
        for encoder in model._state.engine.encoders:
            encoder.settle()
        return model

    def current(self) -> Model:
        """Return the model, read again if its file has changed. If that can't be read, the last good one goes on."""
        with self._lock:
            try:
                return self._refreshed()
            except USER_ERRORS as error:
                self._version = model_file.version_on_disk(self.path)
                logger.warning("Going on with the model as it was. {}", error)
                return self._model

    def _refreshed(self) -> Model:
        version = model_file.version_on_disk(self.path)
        if version != self._version:
            self._model = self._ready_model()
            self._version = version
            _free_old_models()
            logger.info("Read {} again, with {} classes", self.path, len(self._model.classes))
        return self._model

    def edits_to_undo(self) -> int:
        return len(history.EARLIER.versions(self.path)) if self.path.is_file() else 0

    def try_edit(self, change: Callable[[Model], T]) -> Outcome[T]:
        """Make an edit on a copy, and throw that away."""
        outcome = _with_warnings(change, self.current()._editable_copy())
        _free_old_models()
        return outcome

    def edit(self, change: Callable[[Model], T]) -> Outcome[T]:
        """Make an edit and save it. It waits for any other process that is editing the file."""
        with model_file.lock(self.path):
            edited = self.current()._editable_copy()
            outcome = _with_warnings(change, edited)
            with self._lock:
                edited.save(self.path)  # It refuses a file that has changed and couldn't be read.
                self._model = edited
                self._version = model_file.version_on_disk(self.path)
        _free_old_models()
        return outcome

    def undo(self) -> str:
        with model_file.lock(self.path), self._lock:
            undone = undo(self.path)
            self._refreshed()
        return undone


def _free_old_models() -> None:
    """Plugins lie in cycles of references. Python collects those by their number, which says nothing of tensors."""
    gc.collect()


def _with_warnings(change: Callable[[Model], T], model: Model) -> Outcome[T]:
    warnings: list[str] = []
    thread = threading.get_ident()
    sink = logger.add(
        lambda message: warnings.append(message.record["message"]),
        level="WARNING",
        filter=lambda record: record["thread"].id == thread,
    )
    try:
        return Outcome(change(model), warnings)
    finally:
        logger.remove(sink)
