"""Exports a model as one ONNX graph, from normalised images to probabilities, features and familiarity."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import onnx
import onnx_ir
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from ..._common.errors import FscilError
from ..._data.preprocessing import Preprocessing
from ..._engine.encoding import onnx_graphs
from ..._engine.encoding.encode_hook import EncodeHook
from ..._engine.engine import Engine
from ..._engine.features import Features
from ..._engine.hardware import Hardware
from ..calibrating.familiarity import COSINE_ALONE, score
from ..state import ModelState
from .plain_operations import PlainOperations

_EXAMPLE_BATCH = 2  # The exporter would take a batch of one for a constant size.

# torch's exporter writes nothing older. onnxruntime 1.17 reads up to opset 20.
_OLDEST_OPSET = 18
_OUTPUTS = ("probabilities", "features", "familiarity")
_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)


class _BackbonesAndHead(nn.Module):
    """The module that is exported. It takes one batch of images per backbone, or features if it has no backbone."""

    def __init__(self, backbones: Sequence[EncodeHook], head: Callable[[Features], object]) -> None:
        super().__init__()
        self.backbones = nn.ModuleList(backbones)
        self.head = head

    def encode(self, inputs: list[Tensor]) -> list[Tensor]:
        if not self.backbones:
            return inputs
        return [backbone([images]) for backbone, images in zip(self.backbones, inputs, strict=True)]

    def forward(self, inputs: list[Tensor]) -> object:
        with PlainOperations(inputs[0]):
            return self.head(Features(self.encode(inputs)))


def export_onnx(state: ModelState, path: Path, opset: int | None) -> None:
    opset = _OLDEST_OPSET if opset is None else opset
    newest_opset = onnx.defs.onnx_opset_version()
    if not _OLDEST_OPSET <= opset <= newest_opset:
        raise FscilError(f"The opset must be from {_OLDEST_OPSET} to {newest_opset}, not {opset}.")
    for classifier in state.engine.classifiers:
        if "images" in classifier.plugin.needs:
            raise FscilError(f"The head '{classifier.alias}' can't be exported, because it runs a backbone of its own.")
    engine = state.engine.moved_to(Hardware.choose("cpu", "fp32"))
    state.probes.check_for_predicting(engine.networks)
    temperature, calibration = state.learned.temperature, state.calibration
    centroids = state.learned.centroids.to("cpu")
    weights = calibration.weights if calibration else centroids.vectors.new_tensor(COSINE_ALONE)

    def head(features: Features) -> tuple[Tensor, Tensor, Tensor]:
        scored = score(engine, features, centroids)
        return (scored.scores / temperature).softmax(1), engine.joined(features), scored.familiarity(weights)

    module = _BackbonesAndHead([EncodeHook(network) for network in engine.networks], head)
    image_inputs = _image_inputs(engine)
    shapes: dict[str, Sequence[int]] = {
        name: (3, transform.size, transform.size) for name, transform in image_inputs.items()
    }
    if not image_inputs:
        shapes["features"] = [state.dimensions]
    examples = [torch.ones(_EXAMPLE_BATCH, *shape, device="cpu") for shape in shapes.values()]
    # Where features are the input, their name is taken.
    outputs = [f"{name}_out" if name in shapes else name for name in _OUTPUTS]
    try:
        graph = onnx_graphs.export(module, examples, list(shapes), outputs, opset)
    except Exception as error:  # The exporter raises many types.
        raise FscilError(f"{_culprit(engine, module, examples)} can't be exported to ONNX. Use another.") from error
    preprocessing = {name: attrs.asdict(transform) for name, transform in image_inputs.items()}
    graph.model.metadata_props.update(
        classes=json.dumps(state.table.all_classes), preprocessing=json.dumps(preprocessing)
    )
    rates = [rate for rate in _RATES if calibration and calibration.supports(rate)]
    graph.model.metadata_props["rejection"] = json.dumps({str(rate): state.thresholds(rate) for rate in rates})
    _store_what_no_input_changes(graph.model)
    _make_portable(graph, opset)
    _give_each_product_its_own_weights(graph.model.graph)
    onnx_graphs.save(graph, path)


def _store_what_no_input_changes(model: onnx_ir.Model) -> None:
    """Compute now whatever depends on the weights alone. The exporter does so only for small weights.

    OpenCV 4 takes a stored vector for a row, as the format asks. It may take a computed one for a column, and then
    reads past its end without an error.
    """
    onnxscript.optimizer.fold_constants(model, should_fold=lambda node: True)
    onnxscript.optimizer.remove_unused_nodes(model)


def _make_portable(graph: "torch.onnx.ONNXProgram", opset: int) -> None:
    """Ask for no newer a file format than the opset needs, and drop the exporter's notes, which name local paths."""
    model = graph.model
    if model.opset_imports[""] != opset:
        raise FscilError(f"This model can't be exported in opset {opset}. Try {model.opset_imports['']}.")
    model.ir_version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    model.graph.metadata_props.clear()
    for value in (*model.graph.inputs, *model.graph.initializers.values()):
        value.metadata_props.clear()
    for node in model.graph.all_nodes():
        node.metadata_props.clear()
        for value in node.outputs:
            value.metadata_props.clear()


def _give_each_product_its_own_weights(graph: onnx_ir.Graph) -> None:
    """The exporter merges equal small constants, and OpenCV 4 refuses one that two matrix products share."""
    for name, weights in list(graph.initializers.items()):
        products = [use for use in weights.uses() if use.node.op_type == "MatMul"]
        for number, use in enumerate(products[1:], start=2):
            alias = onnx_ir.node("Identity", [weights], name=f"{name}_use_{number}")
            alias.outputs[0].name = f"{name}_copy_{number}"
            graph.insert_before(use.node, alias)
            use.node.replace_input_with(use.idx, alias.outputs[0])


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
