"""A model as one ONNX graph, from normalised images to probabilities."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import torch
from torch import Tensor, nn

from .._encoding import graphs
from .._encoding.extractor import Encoding
from .._engine import Encoded, Engine, aggregate
from .._errors import FscilError
from .._hardware import Hardware
from .state import State


class _Graph(nn.Module):
    def __init__(self, backbones: Sequence[Encoding], head: Callable[[Encoded], Tensor]) -> None:
        super().__init__()
        self.backbones, self.head = nn.ModuleList(backbones), head

    def forward(self, inputs: list[Tensor]) -> Tensor:
        features = [backbone([images]) for backbone, images in zip(self.backbones, inputs, strict=False)]
        return self.head(Encoded(features or inputs))


def _culprit(engine: Engine, backbones: Sequence[Encoding], examples: list[Tensor]) -> str:
    """The alias of the first classifier that can't be exported alone, or else all the other members'."""
    with torch.no_grad():
        features = [backbone([images]) for backbone, images in zip(backbones, examples, strict=False)] or examples
    for member, part in engine.classifiers:
        try:
            graphs.export(_Graph([], functools.partial(engine.logits_of, member, part)), features, [], [])
        except Exception:
            return f"The head '{member.alias}'"
    return f"The backbone or aggregator of {engine.composition.label}"


def export_onnx(state: State, path: Path) -> None:
    for member in state.engine.composition.classifiers:
        if "images" in member.plugin.needs:
            raise FscilError(f"The head '{member.alias}' can't be exported, because it runs a backbone of its own.")
    engine = state.engine.unlearned(Hardware.choose("cpu"))
    engine.load_state(state.engine.save_state(), state.engine.classes, state.engine.sessions)
    backbones = [Encoding(extractor.network, extractor.part) for extractor in engine.extractors]
    inputs = {
        "images" if len(backbones) == 1 else f"images_{extractor.part.backbone.alias}": extractor.setup.preprocessing
        for extractor in engine.extractors
    }
    shapes: list[Sequence[int]] = [(3, how.size, how.size) for how in inputs.values()]
    examples = [torch.ones(2, *shape, device="cpu") for shape in shapes or [state.centroids.shape[1:]]]
    temperature = state.temperature
    module = _Graph(
        backbones, lambda items: (aggregate(engine.composition, engine.logits(items)) / temperature).softmax(1)
    )
    try:
        graph = graphs.export(module, examples, list(inputs) or ["features"], ["probabilities"])
    except Exception as error:  # The exporter raises many types.
        raise FscilError(f"{_culprit(engine, backbones, examples)} can't be exported to ONNX. Use another.") from error
    preprocessing = {name: attrs.asdict(how) for name, how in inputs.items()}
    graph.metadata_props.add(key="classes", value=json.dumps(state.classes))
    graph.metadata_props.add(key="preprocessing", value=json.dumps(preprocessing))
    graphs.save(graph, path)
