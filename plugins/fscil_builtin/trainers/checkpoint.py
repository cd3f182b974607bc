from collections.abc import Sequence
from pathlib import Path

import attrs
from torch import Tensor

from fscil_plugins import FscilError, Preprocessing, Trainer, Training, hookimpl, learned, option

from .._maths import unit
from .._saved_weights import ENTRY_HELP
from ._saved_network import SavedNetwork

# The field's heads have a row for every class. For its benchmarks' numbers of rows, these are the base classes'.
_BASE_CLASSES_BY_ROWS = {100: 60, 200: 100}

_TRANSFER = "To use its network on other classes, set transfer=true."


class Checkpoint(Trainer):
    """Loads a trained network and its head in place of training them.

    It reads the files of CEC's code base and its forks, of other training scripts and of `--export-weights`, and runs
    no pickled code. Every key of the encoder must fit the backbone. Of the head, it takes the base classes' rows. Other
    modules, such as CEC's attention, are left out.

    A network that was trained on other base classes may have seen the novel ones, so such a file is refused where
    that can be told. The field's files name no classes, and are taken to be for the data's first ones.
    """

    exports = ("head",)
    reads = ()
    only_loads = True

    file: Path | None = option(None, "The checkpoint.")
    entry: str | None = option(None, ENTRY_HELP)
    base: int | None = option(
        None,
        "The number of classes that the file was trained on. Setting it vouches that they are this run's base classes.",
        least=1,
        recipe=False,
    )
    cosine: bool | None = option(
        None, "Scale the head's rows to unit length, as a cosine head does. By default, the field's heads are scaled."
    )
    transfer: bool = option(False, "Take the network alone, whatever classes it was trained on.")

    head: Tensor = learned()

    def check_options(self) -> None:
        if self.file is None:
            raise FscilError("It needs a file: --set checkpoint.file=FILE.pth.")

    def _read(self) -> SavedNetwork:
        assert self.file
        return SavedNetwork.read(self.file, self.entry)

    def check_base_session(
        self, base_classes: Sequence[str], all_classes: Sequence[str], preprocessing: Preprocessing
    ) -> list[str]:
        saved = self._read()
        notes = [f"Every seed has the network of {saved.path}.", *_notes_on_preprocessing(saved, preprocessing)]
        notes += saved.weights.notes()
        if self.transfer:
            return notes
        trained_classes = self.base or _number_of_trained_classes(saved, len(base_classes), len(all_classes))
        if trained_classes is None:
            notes.append("The file has no head, so nothing shows that its network has seen none of the novel classes.")
        elif trained_classes != len(base_classes):
            raise FscilError(
                f"{saved.path} is for {trained_classes} base classes, and this run has {len(base_classes)}. If it was "
                f"trained on just these, set base={len(base_classes)}. {_TRANSFER}"
            )
        if self.base is None:
            _check_names(saved, base_classes, all_classes)
        if saved.head_has_bias:
            notes.append("The head's bias is left out.")
        return notes

    def images_seen(self) -> Sequence[int] | None:
        return self._read().images_seen

    @hookimpl
    def train_base(self, training: Training) -> None:
        saved = self._read().load_into(training.network)
        if self.transfer or saved.head is None:
            return
        if saved.head.shape[1:] != (training.dimensions,) or len(saved.head) < training.classes:
            raise FscilError(
                f"The head in {saved.path} has the shape {list(saved.head.shape)}, and this run has {training.classes} "
                f"base classes and {training.dimensions} features. {_TRANSFER}"
            )
        head = saved.head[: training.classes].detach().to(training.device).float()
        is_cosine = not saved.is_from_fscil if self.cosine is None else self.cosine
        self.head = unit(head) if is_cosine else head


def _number_of_trained_classes(saved: SavedNetwork, base_classes: int, all_classes: int) -> int | None:
    """Return the number that a file states or that its head implies, or None if it has no head to tell by."""
    if saved.base_classes:
        return len(saved.base_classes)
    if saved.head is None:
        return None
    rows = len(saved.head)
    if not saved.head_may_have_later_classes:
        return rows
    if rows in _BASE_CLASSES_BY_ROWS:
        return _BASE_CLASSES_BY_ROWS[rows]
    return base_classes if rows == all_classes else rows


def _check_names(saved: SavedNetwork, base_classes: Sequence[str], all_classes: Sequence[str]) -> None:
    trained_classes = saved.base_classes or all_classes[: len(base_classes)]
    for row, (trained, wanted) in enumerate(zip(trained_classes, base_classes, strict=True)):
        if trained != wanted:
            raise FscilError(
                f"{saved.path} is for other base classes: its class {row} is '{trained}', and this run's is "
                f"'{wanted}'. If it was trained on this run's, set base={len(base_classes)}. {_TRANSFER}"
            )


def _notes_on_preprocessing(saved: SavedNetwork, preprocessing: Preprocessing) -> list[str]:
    used = attrs.asdict(preprocessing)
    differences = [f"{name}={value}" for name, value in saved.preprocessing.items() if used.get(name, value) != value]
    return [f"The network was trained with {', '.join(differences)}, unlike this run."] if differences else []
