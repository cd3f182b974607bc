"""The commands for saved models: `fscil fit`, `add`, `predict`, `classes` and `export`."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer

from .._common.errors import FscilError
from .._common.files import check_writable
from .._common.terminal import TextTable, printable, render
from . import flags
from .predictions import write_csv, write_json, write_table

if TYPE_CHECKING:
    from .._model.model import Model
    from .._model.review import Review

File = Annotated[Path, typer.Argument(metavar="FILE", help="The model file.")]
Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder with one folder of images for each class.")]
Plugin = Annotated[
    list[str] | None, typer.Option(metavar="FILE.py:Class", help="One of the model's plugins that is in no package.")
]


def _load(
    file: Path,
    plugin: list[str] | None,
    assignments: list[str] | None,
    device: str | None = "cpu",
    precision: str | None = None,
) -> "Model":
    from .._model.model import load

    options = flags.parse_assignments(assignments)
    return load(file, plugins=plugin or (), options=options, device=device or "auto", precision=precision)


@contextlib.contextmanager
def _editing(
    file: Path, plugin: list[str] | None, assignments: list[str] | None, device: str | None
) -> Iterator["Model"]:
    """Load a model, and save it after the block. Another process that edits the same file waits its turn."""
    from .._model.model_file import lock

    if file.is_file():
        check_writable(file)
    with lock(file) if file.is_file() else contextlib.nullcontext():
        model = _load(file, plugin, assignments, device)
        yield model
        model.save(file)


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


def _refuse_existing(model: Path, force: bool) -> None:
    if model.is_dir() or (model.exists() and not force):
        raise FscilError(f"{model} exists. Choose another name, grow a model with `fscil add`, or pass --force.")


def fit(
    folder: Folder,
    model: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")],
    plugins: flags.Plugins = None,
    preset: flags.Preset = None,
    assignments: flags.Set = None,
    seed: Annotated[int, typer.Option(help="The seed of all the model's randomness.")] = 0,
    device: flags.Device = None,
    precision: flags.Precision = None,
    skip_damaged: flags.SkipDamaged = False,
    fresh: flags.Fresh = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing model file.")] = False,
) -> None:
    """Learn the classes in a folder, from every image (those under train/, where there is one)."""
    _refuse_existing(model, force)
    check_writable(model)
    from .._model.model import fit as fit_model
    from .._model.model_file import lock, lock_file

    check_writable(lock_file(model))
    fitted = fit_model(
        folder,
        plugins,
        preset=preset,
        options=flags.parse_assignments(assignments),
        seed=seed,
        device=device or "auto",
        precision=precision or "auto",
        skip_damaged=skip_damaged,
        fresh=fresh,
    )
    model.resolve().parent.mkdir(parents=True, exist_ok=True)
    with lock(model):
        _refuse_existing(model, force)  # Another fit may have written it meanwhile.
        fitted.save(model)
    print(f"Learned {len(fitted.classes)} classes from {sum(fitted.counts.values())} images, into {model}")


def add(
    file: File,
    folder: Folder,
    name: Annotated[str | None, typer.Option(help="Take all the images in FOLDER as one class of this name.")] = None,
    extend: Annotated[bool, typer.Option("--extend", help="Add images to classes that the model knows.")] = False,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    skip_damaged: flags.SkipDamaged = False,
    as_json: flags.Json = False,
) -> None:
    """Add classes from a few photos each. The old images aren't needed."""
    with _editing(file, plugin, assignments, device) as model:
        reviews = model.add(folder if name is None else {name: folder}, extend=extend, skip_damaged=skip_damaged)
    _print_reviews(reviews, as_json)


def predict(
    file: File,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE|FOLDER...", help="Folders are searched at any depth.")],
    top: Annotated[
        int | None,
        typer.Option(metavar="K", help="The number of classes per image, by default 1, or 5 in JSON and CSV."),
    ] = None,
    reject: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Reject unfamiliar images, at this rate of false rejections, such as 0.05."),
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    skip_damaged: flags.SkipDamaged = False,
    as_json: flags.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Name what is in each image."""
    if as_json and as_csv:
        raise FscilError("Give --json or --csv, not both.")
    if absent := [image for image in images if not image.exists()]:
        raise FscilError(f"There is no file or folder {absent[0]}.")
    model = _load(file, plugin, assignments, device, precision)
    if top is None:
        top = 5 if as_json or as_csv else 1
    predictions = model.stream(images, top=top, reject=reject, skip_damaged=skip_damaged)
    if as_json:
        write_json(predictions)
    elif as_csv:
        write_csv(predictions, min(top, len(model.classes)))
    else:
        write_table(predictions, model.classes)


def classes(
    file: File,
    action: Annotated[
        list[str] | None, typer.Argument(metavar="[list | rename OLD NEW | remove NAME... | add-shots NAME IMAGE...]")
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    skip_damaged: flags.SkipDamaged = False,
    as_json: flags.Json = False,
) -> None:
    """List a model's classes, rename or remove some, or add shots to one."""
    match action or ["list"]:
        case ["list"]:
            model = _load(file, plugin, assignments)
        case ["rename", old, new]:
            with _editing(file, plugin, assignments, device) as model:
                model.rename(old, new)
        case ["remove", *names] if names:
            with _editing(file, plugin, assignments, device) as model:
                for name in names:
                    model.remove(name)
        case ["add-shots", name, *images] if images:
            from .._model.state import label_of

            with _editing(file, plugin, assignments, device) as model:
                label_of(model.classes, name)  # A mistyped name must not become a new class.
                reviews = model.add({name: images}, extend=True, skip_damaged=skip_damaged)
            _print_reviews(reviews, as_json)
            return
        case _:
            raise FscilError("After the file, give list, rename OLD NEW, remove NAME..., or add-shots NAME IMAGE...")
    _print_classes(model, as_json)


def export(
    file: File,
    onnx: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the backbone and the head as one ONNX graph.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="OUT.pth", help="Write the trained network, for `checkpoint` to load.")
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
) -> None:
    """Write a model as an ONNX graph with its class names and preprocessing, or write its trained weights."""
    if not onnx and not weights:
        raise FscilError("Say what to write: --onnx OUT, or --weights OUT.pth.")
    model = _load(file, plugin, assignments)
    if weights:
        model.export_weights(weights)
        print(f"Wrote {weights}")
    if onnx:
        model.export_onnx(onnx)
        print(f"Wrote {onnx}")
