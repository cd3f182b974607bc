"""The commands for saved models, from `fscil fit` to `fscil serve`."""

import contextlib
import gc
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer
from loguru import logger

from .._common.errors import FscilError
from .._common.files import check_writable
from .._common.terminal import TextTable, printable, render
from . import flags
from .predictions import write_csv, write_json, write_table
from .unwritten import showing_unwritten

if TYPE_CHECKING:
    from .._model.edits.review import Review
    from .._model.evaluation import Evaluation
    from .._model.model import Model

File = Annotated[Path, typer.Argument(metavar="FILE", help="The model file.")]
Folder = Annotated[
    Path,
    typer.Argument(
        metavar="FOLDER|TABLE.csv", help="A folder of images for each class, or a table of paths and labels."
    ),
]
Plugin = Annotated[
    list[str] | None, typer.Option(metavar="FILE.py:Class", help="One of the model's plugins that is in no package.")
]


@contextlib.contextmanager
def _importing_torch() -> Iterator[None]:
    """Keep the garbage collector off the many lasting objects of torch's import, then and at the process's exit."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _load(
    file: Path,
    plugin: list[str] | None,
    assignments: list[str] | None,
    device: str | None = "cpu",
    precision: str | None = None,
) -> "Model":
    with _importing_torch():
        from .._model.model import load

    options = flags.parse_assignments(assignments)
    return load(file, plugins=plugin or (), options=options, device=device or "auto", precision=precision)


@contextlib.contextmanager
def _editing(
    file: Path, plugin: list[str] | None, assignments: list[str] | None, device: str | None
) -> Iterator["Model"]:
    """Load a model, and save it after the block. Another process that edits the same file waits its turn."""
    from .._model.files.model_file import lock

    if file.is_file():
        check_writable(file)
    with lock(file) if file.is_file() else contextlib.nullcontext():
        model = _load(file, plugin, assignments, device)
        yield model
        model.save(file)


def _compile(model: "Model") -> None:
    for encoder in model._state.engine.encoders:
        encoder.compile_for_quick_starts()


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
    force: Annotated[
        bool, typer.Option("--force", help="Replace an existing file. `fscil undo` brings a model back.")
    ] = False,
    frame: Annotated[
        str, typer.Option(metavar="whole|centre", help="What the backbone sees of an image that is wider than 3:2.")
    ] = "whole",
) -> None:
    """Learn the classes in a folder or a table, from every image (those under train/, where there is one)."""
    _refuse_existing(model, force)
    check_writable(model)
    from .._model.files.model_file import lock, lock_file
    from .._model.model import fit as fit_model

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
        frame=frame,
    )
    model.resolve().parent.mkdir(parents=True, exist_ok=True)
    with lock(model):
        _refuse_existing(model, force)  # Another fit may have written it meanwhile.
        fitted.save(model, force=force)
    print(f"Learned {len(fitted.classes)} classes from {sum(fitted.counts.values())} images, into {model}", flush=True)
    _compile(fitted)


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
    compile_first: Annotated[
        bool, typer.Option("--compile", help="Compile the backbones, as fit does, so that later calls start sooner.")
    ] = False,
) -> None:
    """Name what is in each image."""
    if as_json and as_csv:
        raise FscilError("Give --json or --csv, not both.")
    if absent := [image for image in images if not image.exists()]:
        raise FscilError(f"There is no file or folder {absent[0]}.")
    model = _load(file, plugin, assignments, device, precision)
    if compile_first:
        _compile(model)
    if top is None:
        top = 5 if as_json or as_csv else 1
    predictions = model.stream(images, top=top, reject=reject, skip_damaged=skip_damaged)
    if as_json:
        write_json(predictions)
    elif as_csv:
        write_csv(predictions, min(top, len(model.classes)))
    else:
        write_table(predictions, model.classes)


def evaluate(
    file: File,
    folder: Folder,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a page of the mistakes, with thumbnails.")
    ] = None,
    reject: Annotated[
        float | None, typer.Option(metavar="RATE", help="Measure rejection at this rate, by default 0.05.")
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    skip_damaged: flags.SkipDamaged = False,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Measure a model on labelled images (those under test/, where there is one)."""
    model = _load(file, plugin, assignments, device, precision)

    def show(evaluation: "Evaluation") -> None:
        print(json.dumps(evaluation.as_json()) if as_json else evaluation)

    with showing_unwritten(show):
        show(model.evaluate(folder, reject=reject, out=out, skip_damaged=skip_damaged, force=force))
    if out:
        logger.info("The mistakes are in {}", out / "mistakes.html")


def undo(file: File) -> None:
    """Take back a model's last edit. The last ten can be undone."""
    from .._model.edits.undoing import undo as undo_edit

    print(printable(undo_edit(file)))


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
    bundle: Annotated[
        Path | None, typer.Option(metavar="OUT.safetensors", help="Write a model file that holds the weights too.")
    ] = None,
    onnx: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the backbone and the head as one ONNX graph.")
    ] = None,
    opset: Annotated[int | None, typer.Option(metavar="N", help="The ONNX graph's opset, by default 18.")] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="OUT.pth", help="Write the trained network, for `checkpoint` to load.")
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    force: flags.Force = False,
) -> None:
    """Write a model as one file that works offline, or as an ONNX graph, or write its trained weights."""
    outputs = [path.resolve() for path in (bundle, onnx, weights) if path]
    if not outputs:
        raise FscilError("Say what to write: --bundle OUT.safetensors, --onnx OUT, or --weights OUT.pth.")
    if len(set(outputs)) < len(outputs):
        raise FscilError("Give each export a file of its own.")
    if opset is not None and not onnx:
        raise FscilError("--opset is for --onnx.")
    model = _load(file, plugin, assignments)
    if weights:
        model.export_weights(weights, force=force)
        print(f"Wrote {weights}")
    if bundle:
        model.export_bundle(bundle, force=force)
        print(f"Wrote {bundle}")
    if onnx:
        model.export_onnx(onnx, opset=opset, force=force)
        print(f"Wrote {onnx}")


def serve(
    file: File,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port, or 0 for any free one.")] = 8000,
    allow_edits: Annotated[bool, typer.Option("--allow-edits", help="Let clients change the model's classes.")] = False,
    token: Annotated[
        str | None,
        typer.Option(envvar="FSCIL_TOKEN", help="The secret that clients must send, of 16 characters or more."),
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
) -> None:
    """Serve a model over HTTP, with a page for photos. It needs the extra `serve`."""
    from .._server.running import serve as run_server

    run_server(file, lambda: _load(file, plugin, assignments, device, precision), host, port, allow_edits, token)
