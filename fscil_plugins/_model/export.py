"""Exports a model as one ONNX graph, from normalised images to probabilities."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import torch
from torch import Tensor, nn

from .._common.errors import FscilError
from .._data.preprocessing import Preprocessing
from .._engine import onnx_graphs
from .._engine.encode_hook import EncodeHook
from .._engine.engine import Engine
from .._engine.features import Features
from .._engine.hardware import Hardware
from .state import ModelState

_EXAMPLE_BATCH = 2  # The exporter would take a batch of one for a constant size.


class _BackbonesAndHead(nn.Module):
    """The module that is exported. It takes one batch of images per backbone, or features if it has no backbone."""

    def __init__(self, backbones: Sequence[EncodeHook], head: Callable[[Features], Tensor]) -> None:
        super().__init__()
        self.backbones = nn.ModuleList(backbones)
        self.head = head

    def encode(self, inputs: list[Tensor]) -> list[Tensor]:
        if not self.backbones:
            return inputs
        return [backbone([images]) for backbone, images in zip(self.backbones, inputs, strict=True)]

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.head(Features(self.encode(inputs)))


def export_onnx(state: ModelState, path: Path) -> None:
    for classifier in state.engine.classifiers:
        if "images" in classifier.plugin.needs:
            raise FscilError(f"The head '{classifier.alias}' can't be exported, because it runs a backbone of its own.")
    engine = state.engine.fresh_copy(Hardware.choose("cpu"))
    engine.load_state(state.engine.save_state(), state.engine.classes, state.engine.sessions)
    temperature = state.temperature

    def probabilities(features: Features) -> Tensor:
        return (engine.scores(features) / temperature).softmax(1)

    module = _BackbonesAndHead([EncodeHook(network) for network in engine.networks], probabilities)
    image_inputs = _image_inputs(engine)
    shapes: dict[str, Sequence[int]] = {
        name: (3, transform.size, transform.size) for name, transform in image_inputs.items()
    }
    if not image_inputs:
        shapes["features"] = state.centroids.shape[1:]
    examples = [torch.ones(_EXAMPLE_BATCH, *shape, device="cpu") for shape in shapes.values()]
    try:
        graph = onnx_graphs.export(module, examples, list(shapes), ["probabilities"])
    except Exception as error:  # The exporter raises many types.
        raise FscilError(f"{_culprit(engine, module, examples)} can't be exported to ONNX. Use another.") from error
    preprocessing = {name: attrs.asdict(transform) for name, transform in image_inputs.items()}
    graph.model.metadata_props.update(classes=json.dumps(state.classes), preprocessing=json.dumps(preprocessing))
    onnx_graphs.save(graph, path)


def _image_inputs(engine: Engine) -> dict[str, Preprocessing]:
    """Return the name of the graph's input for each branch, with the preprocessing that it expects."""
    if len(engine.branches) == 1:
        return {"images": engine.branches[0].preprocessing}
    return {f"images_{branch.alias}": branch.preprocessing for branch in engine.branches}


def _culprit(engine: Engine, module: _BackbonesAndHead, examples: list[Tensor]) -> str:
    """Name the first classifier that can't be exported on its own, or else the rest of the composition."""
    with torch.no_grad():
        features = module.encode(examples)
    for classifier in engine.classifiers:
        head_alone = _BackbonesAndHead([], functools.partial(engine.logits_of, classifier))
        try:
            onnx_graphs.export(head_alone, features, [], [])
        except Exception:
            return f"The head '{classifier.alias}'"
    return f"The backbone or aggregator of {engine.composition.label}"
