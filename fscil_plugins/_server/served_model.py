"""A model file that is predicted from and edited at the same time, by this process and by others."""

import gc
import threading
from collections.abc import Callable
from pathlib import Path

import attrs
from loguru import logger

from .._common.digests import digest_of
from .._common.errors import USER_ERRORS, FscilError
from .._model.edits import history
from .._model.edits.review import Review
from .._model.files import model_file
from .._model.model import Model
from .._model.table import digest_text

_VERSION_LENGTH = 16


class StaleVersionError(FscilError):
    """An edit was meant for a version of the model that has since been replaced."""


@attrs.frozen
class Done:
    """What an edit has to say. The fields are those of `Edited`."""

    summary: str
    warnings: list[str] = attrs.field(factory=list)
    review: Review | None = None
    unreadable: list[int] = attrs.field(factory=list)


@attrs.frozen
class Outcome:
    """An edit with the model that it left, and that model's version."""

    done: Done
    model: Model
    version: str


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
        model._state.probes.check_for_predicting()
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

    def snapshot(self) -> tuple[Model, str]:
        """Return the model and its version. Every change of the file gives a new one, also an undo."""
        with self._lock:
            return self.current(), digest_of(self._version)[:_VERSION_LENGTH]

    def edits_to_undo_and_redo(self) -> tuple[int, int]:
        if not self.path.is_file():
            return 0, 0
        return len(history.EARLIER.versions(self.path)), len(history.UNDONE.versions(self.path))

    def has_photo(self, digest: str) -> bool:
        return digest in map(digest_text, self.current()._state.table.marks.tolist())

    def try_edit(self, change: Callable[[Model], Done], version: str | None = None) -> Outcome:
        """Make an edit on a copy, and throw that away."""
        copy = self._model_of(version)._editable_copy()
        return Outcome(_with_warnings(lambda: change(copy)), *self.snapshot())

    def edit(self, change: Callable[[Model], Done], version: str | None = None) -> Outcome:
        """Make an edit and save it. It waits for any other process that is editing the file."""
        with model_file.lock(self.path):
            edited = self._model_of(version)._editable_copy()
            done = _with_warnings(lambda: change(edited))
            with self._lock:
                edited.save(self.path)  # It refuses a file that has changed and couldn't be read.
                self._model = edited
                self._version = model_file.version_on_disk(self.path)
            outcome = Outcome(done, *self.snapshot())
        _free_old_models()
        return outcome

    def swap_file(self, swap: Callable[[Path], str], version: str | None = None) -> Outcome:
        """Undo or redo. Once the file is swapped, a failure to read it is only a warning."""

        def swap_and_read() -> Done:
            done = Done(swap(self.path))
            self.current()
            return done

        with model_file.lock(self.path), self._lock:
            self._model_of(version)
            return Outcome(_with_warnings(swap_and_read), *self.snapshot())

    def _model_of(self, wanted: str | None) -> Model:
        model, version = self.snapshot()
        if wanted not in (None, version):
            raise StaleVersionError("The model was changed elsewhere meanwhile, so nothing was done.")
        return model


def _free_old_models() -> None:
    """Plugins lie in cycles of references. Python collects those by their number, which says nothing of tensors."""
    gc.collect()


def _with_warnings(work: Callable[[], Done]) -> Done:
    """Add the warnings that the work logs."""
    warnings: list[str] = []
    thread = threading.get_ident()
    sink = logger.add(
        lambda message: warnings.append(message.record["message"]),
        level="WARNING",
        filter=lambda record: record["thread"].id == thread,
    )
    try:
        done = work()
        return attrs.evolve(done, warnings=[*done.warnings, *warnings])
    finally:
        logger.remove(sink)
