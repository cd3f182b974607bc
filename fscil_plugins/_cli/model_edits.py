"""The commands that change a saved model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import attrs
import typer
from loguru import logger

from .._common.errors import FscilError
from .._common.files import check_writable
from .._common.terminal import TextTable, printable, render
from . import flags
from .model_files import FOLDER, File, Folder, Plugin, compile_backbones, editing, load_model

if TYPE_CHECKING:
    from .._model.edits.review import Review
    from .._model.model import Model
    from .._model.table import Photo


def _print_reviews(reviews: "list[Review]", as_json: bool) -> None:
    if as_json:
        print(json.dumps([attrs.asdict(review) for review in reviews]))
        return
    for review in reviews:
        for line in str(review).split("\n"):
            print(printable(line))


def _print_classes(model: "Model", as_json: bool) -> None:
    if as_json:
        print(json.dumps([{"name": name, "images": count} for name, count in model.counts.items()]))
        return
    rows = [[name, str(count)] for name, count in model.counts.items()]
    print(render(TextTable(["class", "images"], rows)))


def add(
    file: File,
    folder: Annotated[Path | None, FOLDER] = None,
    label_column: flags.LabelColumn = None,
    photos: flags.Photos = None,
    keep_names: flags.KeepNames = False,
    name: Annotated[
        str | None,
        typer.Option(help="Take all the images in FOLDER as one class of this name. Without FOLDER, it has none."),
    ] = None,
    extend: Annotated[bool, typer.Option("--extend", help="Add images to classes that the model knows.")] = False,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    skip_damaged: flags.SkipDamaged = False,
    as_json: flags.Json = False,
) -> None:
    """Add classes from a few photos each, or one by its name alone. The old images aren't needed."""
    if folder is None:
        if name is None:
            raise FscilError("Give a folder or a table of photos, or else --name for a class that has none yet.")
        with editing(file, plugin, assignments, device) as model:
            model.add_name(name, keep_names=keep_names)
        _print_classes(model, as_json)
        return
    with editing(file, plugin, assignments, device) as model:
        reviews = model.add(
            folder if name is None else {name: folder},
            extend=extend,
            skip_damaged=skip_damaged,
            label_column=label_column,
            photos=photos,
            keep_names=keep_names,
        )
    _print_reviews(reviews, as_json)


def classes(
    file: File,
    action: Annotated[
        list[str] | None,
        typer.Argument(metavar="[list | rename OLD NEW | merge NAME INTO | remove NAME... | add-shots NAME IMAGE...]"),
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    skip_damaged: flags.SkipDamaged = False,
    as_json: flags.Json = False,
) -> None:
    """List a model's classes, rename, merge or remove some, or add shots to one."""
    match action or ["list"]:
        case ["list"]:
            model = load_model(file, plugin, assignments)
        case ["rename", old, new]:
            with editing(file, plugin, assignments, device) as model:
                model.rename(old, new)
        case ["merge", name, into]:
            with editing(file, plugin, assignments, device) as model:
                model.merge(name, into)
        case ["remove", *names] if names:
            with editing(file, plugin, assignments, device) as model:
                for name in names:
                    model.remove(name)
        case ["add-shots", name, *images] if images:
            with editing(file, plugin, assignments, device) as model:
                model._state.table.label_of(name)  # A mistyped name must not become a new class.
                reviews = model.add({name: images}, extend=True, skip_damaged=skip_damaged)
            _print_reviews(reviews, as_json)
            return
        case _:
            raise FscilError(
                "After the file, give list, rename OLD NEW, merge NAME INTO, remove NAME..., or add-shots NAME IMAGE..."
            )
    _print_classes(model, as_json)


def photos(
    file: File,
    action: Annotated[
        list[str] | None, typer.Argument(metavar="[list [NAME] | forget PHOTO... | relabel NAME PHOTO...]")
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    as_json: flags.Json = False,
) -> None:
    """List a model's photos, forget some, or move some to another class.

    A PHOTO is a file or a folder, or else a digest or a file's name from the list.
    """
    match action or ["list"]:
        case ["list", *names] if len(names) <= 1:
            from .._model.files.model_file import read_table

            table = read_table(file)
            wanted = {table.all_classes[table.label_of(name)] for name in names} or set(table.classes)
            _print_photos([photo for photo in table.photos() if photo.label in wanted], as_json)
            return
        case ["forget", *given] if given:
            with editing(file, plugin, assignments, device) as model:
                model.forget(given)
        case ["relabel", name, *given] if given:
            with editing(file, plugin, assignments, device) as model:
                model.relabel(given, name)
        case _:
            raise FscilError("After the file, give list, list NAME, forget PHOTO..., or relabel NAME PHOTO...")
    _print_classes(model, as_json)


def _print_photos(learned: "list[Photo]", as_json: bool) -> None:
    if as_json:
        print(json.dumps([attrs.asdict(photo) for photo in learned]))
        return
    rows = [[photo.label, photo.file, photo.digest, str(photo.step)] for photo in learned]
    print(render(TextTable(["class", "file", "digest", "step"], rows, left_aligned=3)))


def sync(
    file: File,
    folder: Folder,
    label_column: flags.LabelColumn = None,
    photos: flags.Photos = None,
    keep_names: flags.KeepNames = False,
    plugins: flags.Plugins = None,
    preset: flags.Preset = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    skip_damaged: flags.SkipDamaged = False,
    frame: Annotated[str | None, typer.Option(metavar="whole|centre", help="With new plugins, another frame.")] = None,
) -> None:
    """Make a model's photos and labels those of a folder or a table. Only new photos are encoded.

    With --plugins or --preset it changes its plugins too, and --set is then for the new ones.
    """
    from .._model.files.model_file import lock, read_table
    from .._model.model import fit

    if not file.is_file():
        raise FscilError(f"There is no file {file}.")
    check_writable(file)
    has_new_plugins = bool(plugins or preset)
    options = flags.parse_assignments(assignments) if has_new_plugins else None
    how_to_read: dict[str, Any] = {
        "label_column": label_column,
        "photos": photos,
        "keep_names": keep_names,
        "skip_damaged": skip_damaged,
    }
    with lock(file):
        before = {photo.digest: photo.label for photo in read_table(file).photos()}
        try:
            model = load_model(file, plugin, None if has_new_plugins else assignments, device)
        except FscilError as error:
            if not has_new_plugins:
                raise
            logger.info("The old plugins can't be used, so the model is fitted anew. {}", error)
            model = fit(
                folder,
                plugins,
                preset=preset,
                options=options,
                device=device or "auto",
                frame=frame or "whole",
                **how_to_read,
            )
        else:
            model.sync(folder, plugins, preset=preset, options=options, frame=frame, **how_to_read)
        model.save(file)
    after = {photo.digest: photo.label for photo in model.photos}
    moved = sum(before.get(digest, label) != label for digest, label in after.items())
    print(
        f"The model has {len(after)} images in {len(model.classes)} classes: {len(after.keys() - before.keys())} are "
        f"new, {moved} have another label, and {len(before.keys() - after.keys() - {''})} are forgotten.",
        flush=True,
    )
    compile_backbones(model)


def undo(
    file: File,
    purge: Annotated[
        bool,
        typer.Option("--purge", help="Undo nothing. Delete the other versions, and forgotten photos' cached features."),
    ] = False,
) -> None:
    """Take back a model's last edit. The last ten can be undone."""
    from .._model.edits import undoing

    print(printable(undoing.purge(file) if purge else undoing.undo(file)))


def redo(file: File) -> None:
    """Take back the last undo."""
    from .._model.edits import undoing

    print(printable(undoing.redo(file)))
