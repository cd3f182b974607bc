"""The commands that make and use a saved model."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from loguru import logger

from .._common.errors import FscilError
from .._common.files import check_writable
from . import flags
from .model_files import File, Folder, Plugin, compile_backbones, load_model
from .predictions import write_csv, write_json, write_table
from .unwritten import showing_unwritten

if TYPE_CHECKING:
    from .._model.evaluation import Evaluation


def _refuse_existing(model: Path, force: bool) -> None:
    if model.is_dir() or (model.exists() and not force):
        raise FscilError(f"{model} exists. Choose another name, grow a model with `fscil add`, or pass --force.")


def fit(
    folder: Folder,
    model: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")],
    label_column: flags.LabelColumn = None,
    photos: flags.Photos = None,
    keep_names: flags.KeepNames = False,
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
        str,
        typer.Option(metavar="whole|centre", help="What the backbone sees of an image: all of it, or its usual crop."),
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
        label_column=label_column,
        photos=photos,
        keep_names=keep_names,
    )
    model.resolve().parent.mkdir(parents=True, exist_ok=True)
    with lock(model):
        _refuse_existing(model, force)  # Another fit may have written it meanwhile.
        fitted.save(model, force=force)
    print(f"Learned {len(fitted.classes)} classes from {sum(fitted.counts.values())} images, into {model}", flush=True)
    compile_backbones(fitted)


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
    compile_afterwards: Annotated[
        bool,
        typer.Option(
            "--compile/--no-compile", help="Then compile the backbones once, so that later calls start sooner."
        ),
    ] = True,
) -> None:
    """Name what is in each image."""
    if as_json and as_csv:
        raise FscilError("Give --json or --csv, not both.")
    if absent := [image for image in images if not image.exists()]:
        raise FscilError(f"There is no file or folder {absent[0]}.")
    model = load_model(file, plugin, assignments, device, precision)
    if top is None:
        top = 5 if as_json or as_csv else 1
    predictions = model.stream(images, top=top, reject=reject, skip_damaged=skip_damaged)
    if as_json:
        write_json(predictions)
    elif as_csv:
        write_csv(predictions, min(top, len(model.classes)))
    else:
        write_table(predictions, model.classes)
    if compile_afterwards:
        sys.stdout.flush()
        compile_backbones(model)


def evaluate(
    file: File,
    folder: Folder,
    label_column: flags.LabelColumn = None,
    photos: flags.Photos = None,
    keep_names: flags.KeepNames = False,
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
    model = load_model(file, plugin, assignments, device, precision)

    def show(evaluation: "Evaluation") -> None:
        print(json.dumps(evaluation.as_json()) if as_json else evaluation)

    with showing_unwritten(show):
        evaluation = model.evaluate(
            folder,
            reject=reject,
            out=out,
            skip_damaged=skip_damaged,
            force=force,
            label_column=label_column,
            photos=photos,
            keep_names=keep_names,
        )
        show(evaluation)
    if out:
        logger.info("The mistakes are in {}", out / "mistakes.html")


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
    model = load_model(file, plugin, assignments)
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
    photos: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the learned photos lie, so that the page can show them.")
    ] = None,
    plugin: Plugin = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
) -> None:
    """Serve a model over HTTP, with a page for photos. It needs the extra `serve`."""
    from .._server.running import serve as run_server

    run_server(
        file, lambda: load_model(file, plugin, assignments, device, precision), host, port, allow_edits, token, photos
    )
