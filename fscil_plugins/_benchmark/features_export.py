"""Encodes a data set's images and writes them as a features file, for `fscil features`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from .._common import defaults
from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.files import check_writable
from .._common.outputs import OutputFile
from .._common.settings import Settings
from .._data.features_file import ExportedFeatures, write_features
from .._data.index_lists import IndexLists
from .._data.items import Data, Item, check_files_exist, images_of, inputs_of, labels_without_test_part
from .._engine.encoding.text_side import text_side_of, with_names
from .._engine.engine import Engine
from .._engine.hardware import Hardware
from .._engine.later_training import changing_branches, train_session
from .._engine.networks.branch import Branch
from .._plugins.composition import compose_backbones
from .branches import branches_of, checked_branch_notes, choices_in, files_of, notes_on_pretraining
from .datasets import has_images, protocol_of
from .job import options_for_dataset
from .shared_work import SharedWork
from .split import Split


def export_features(settings: Settings, path: Path, *, force: bool = False) -> Data:
    """Write and return the features of the settings' backbones, after training those that have trainers."""
    _check_request(settings, path)
    if settings.plugins is None and not settings.preset:
        settings = attrs.evolve(settings, plugins=defaults.BACKBONE)
    with SharedWork() as shared:
        data, file = _encode(settings, shared, path, force)
    with file.writing() as scratch:
        write_features(scratch, data)
    return data


def _check_request(settings: Settings, path: Path) -> None:
    if path.suffix != ".safetensors":
        raise FscilError(f"A features file must end in .safetensors, and {path} doesn't.")
    if not has_images(settings.dataset):
        raise FscilError(f"{settings.dataset} holds features already. Give a data set of images.")
    if len(settings.seeds) > 1:
        raise FscilError("A features file holds the features of one network. Give one seed.")
    check_writable(path)


def _encode(settings: Settings, shared: SharedWork, path: Path, force: bool) -> tuple[ExportedFeatures, OutputFile]:
    selection = shared.selection(settings, on_images=True)
    for_dataset = options_for_dataset(settings, selection)
    composition = compose_backbones(
        selection, {key: settings.set[key] for key in settings.set if key not in for_dataset}
    )
    hardware = Hardware.choose(settings.device, settings.precision)
    plugins = shared.data_plugins(settings, for_dataset)
    opened = shared.run_data(settings, plugins)
    data, benchmark = opened.data, opened.benchmark
    settings = settings.with_paths_of_preset(selection.options)
    if data.features is not None:
        raise FscilError(f"{settings.dataset} holds features already. Give a data set of images.")
    lists = shared.run_data(attrs.evolve(settings, draw="fixed"), plugins).lists
    branches = branches_of(composition, benchmark, shared)

    # Frozen backbones encode every image, and so need to know nothing of the sessions.
    (seed,) = settings.seeds
    is_trained = any(branch.trainer for branch in branches)
    split = shared.split(settings, opened, seed) if is_trained or settings.base_shots else None
    notes = [*data.notes, *checked_branch_notes(branches, data, [split] if split else [], settings)]
    notes += [*notes_on_pretraining(branches, benchmark, opened.novel_benchmark), *(lists.notes if lists else ())]
    if split:
        notes += shared.leak_finder(data).caveats(split, branches)
    items = _items_to_write(data, split, settings)
    check_files_exist(items.values())
    sources = settings.with_typed_paths([settings.dataset, *filter(None, [settings.novel_dataset])])
    work = digest_of("features", *sources, choices_in(branches), split and split.digest, hardware.precision)
    file = OutputFile(path, work, force)
    file.check()

    hardware.announce()
    fresh_token = shared.fresh_token if settings.fresh else None
    total_classes = split.total_classes if split else None
    engine = Engine(
        composition, branches, hardware, seed, fresh_token, train_seed=settings.train_seed, total_classes=total_classes
    )
    has_text = any(map(text_side_of, branches))
    names = with_names(engine.names, data.classes, engine.networks) if has_text else None
    trained_rows = _train(engine, data, split) if split and is_trained else []
    if changing_branches(engine):
        notes.append("The network was trained on the later sessions too, so no benchmark can run on these features.")
    features = engine.encode(inputs_of(data, list(items)))
    engine.forget_doubtful_work()
    notes += [note for encoder in engine.encoders for note in encoder.notes]

    new_row = {row: index for index, row in enumerate(items)}
    files = files_of(composition.members, branches)
    made_by = {
        "members": [member.as_json() for member in composition.members],
        "backbones": {branch.alias: branch.as_json() for branch in branches},
        "device": hardware.name,
        "precision": hardware.precision,
        "seed": settings.base_seed(seed),
    }
    parts = tuple(tensor.shape[1] for tensor in features.by_branch)
    exported = ExportedFeatures(
        data.classes,
        list(items.values()),
        class_ids=data.class_ids,
        features=engine.joined(features).cpu(),
        name_features=names.in_columns(data.classes, dict(enumerate(parts))) if names else None,
        by_file_name=data.by_file_name,
        first_novel=data.first_novel,
        notes=settings.with_typed_paths([_note_on_origin(branches, hardware, settings), *notes], files),
        parts=parts,
        protocol=protocol_of(settings),
        benchmark=benchmark,
        lists=_renumbered(lists, new_row) if lists else None,
        trained_rows=frozenset(new_row[row] for row in trained_rows),
        made_by=settings.with_typed_paths(made_by, files),
    )
    return exported, file


def _train(engine: Engine, data: Data, split: Split) -> list[int]:
    """Train through all the sessions that change a network, and return the rows that were trained on."""
    base, *later = split.train if changing_branches(engine) else split.train[:1]
    engine.train(inputs_of(data, base), split.labels_of(base), split.base_classes)
    for number, rows in enumerate(later, start=1):
        train_session(engine, number, images_of(data, rows), split.labels_of(rows), split.classes)
    return [row for rows in (base, *later) for row in rows]


def _items_to_write(data: Data, split: Split | None, settings: Settings) -> dict[int, Item]:
    """Return the file's items by their rows in `data`. The training items come first, and both keep their order."""
    items = dict(enumerate(data.items))
    if split:  # Where the seed chose the test items, the file is for those alone.
        drawn = labels_without_test_part(data)
        items |= {row: attrs.evolve(items[row], test=True) for row in split.test if items[row].label in drawn}
    if split and settings.base_shots:
        base_labels = {data.items[row].label for row in split.train[0]}
        used_rows = set(split.rows)
        items = {row: item for row, item in items.items() if row in used_rows or item.label not in base_labels}
    return dict(sorted(items.items(), key=lambda entry: entry[1].test))


def _renumbered(lists: IndexLists, new_row: Mapping[int, int]) -> IndexLists:
    def kept(rows: Sequence[int]) -> list[int]:
        return [new_row[row] for row in rows if row in new_row]

    return IndexLists([kept(rows) for rows in lists.sessions], kept(lists.test) if lists.test else None)


def _note_on_origin(branches: Sequence[Branch], hardware: Hardware, settings: Settings) -> str:
    sources = []
    for branch in branches:
        trained = "".join(f", trained by {trainer.alias}" for trainer in branch.trainers)
        wrapped = "".join(f", with {wrapper.alias}" for wrapper in branch.wrappers)
        sources.append(f"{branch.alias} ({branch.weights.source}{trained}{wrapped}) at {branch.preprocessing.size} px")
    note = f"The features are from {' and '.join(sources)}, in {hardware.precision}."
    if settings.base_shots:
        note += f" They have at most {settings.base_shots} training images of each base class."
    return note
