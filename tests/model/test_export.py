import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from torchvision import transforms

from builtin.short_trainings import short_options
from fscil_plugins import FscilError, fit
from helpers import Nearest, digit_features, digit_images

QUERIES = torch.cat(list(digit_features(start=100, stop=103).values()))


@pytest.mark.network
@pytest.mark.slow
def test_onnx_runtime_gives_the_same_labels_from_the_metadata_alone(fscil, folder, tmp_path):
    model = fit(folder, "resnet18,looks", options={"resnet18.size": 64}, device="cpu")
    model.add({"seven": digit_images(7, 0, 5)})
    model.save(tmp_path / "model")
    assert fscil("export", tmp_path / "model", "--onnx", tmp_path / "model").refused("model file itself")
    assert fscil("export", tmp_path / "model", "--onnx", tmp_path / "graph.onnx").code == 0
    session = onnxruntime.InferenceSession(tmp_path / "graph.onnx")
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    transform, expected = metadata["preprocessing"]["images"], model.predict(folder / "test")
    resize = transforms.Resize(transform["resize"], transforms.InterpolationMode(transform["interpolation"]))
    steps = [
        resize,
        transforms.CenterCrop(transform["size"]),
        transforms.ToTensor(),
        transforms.Normalize(transform["mean"], transform["std"]),
    ]
    images = torch.stack([transforms.Compose(steps)(Image.open(answer.path).convert("RGB")) for answer in expected])
    found, features, familiarity = session.run(None, {"images": images.numpy()})
    np.testing.assert_allclose(features, model.encode(folder / "test"), atol=1e-3)
    is_rejected = familiarity < np.array(metadata["rejection"]["0.2"])[found.argmax(1)]
    assert list(is_rejected) == [answer.label is None for answer in model.predict(folder / "test", reject=0.2)]
    assert is_rejected.any()
    assert [metadata["classes"][label] for label in found.argmax(1)] == [answer.label for answer in expected]
    assert found.max(1) == pytest.approx([answer.top[0][1] for answer in expected], abs=1e-3)


@pytest.mark.parametrize("plugins", ["proto,np,ncm,teen,ln,gat,sgd,fecam,ranpac,whitened,looks", "np,ncm,vote"])
@pytest.mark.slow
def test_every_built_in_head_exports(plugins, tmp_path):
    options = {"ranpac.width": 100, "ln.steps": 20, "gat.episodes": 3} if "ln" in plugins else {}
    model = fit(digit_features(range(4), stop=9), plugins, options=options, device="cpu")
    model.export_onnx(tmp_path / "graph.onnx")
    found, _, _ = onnxruntime.InferenceSession(tmp_path / "graph.onnx").run(None, {"features": QUERIES.numpy()})
    assert found.max(1) == pytest.approx([answer.top[0][1] for answer in model.predict(QUERIES)], abs=1e-3)


@pytest.mark.parametrize(("asked", "opset", "file_format"), [(None, 18, 8), (20, 20, 9)])
def test_the_file_asks_for_no_newer_a_runtime_than_its_opset_does(asked, opset, file_format, tmp_path):
    model = fit(digit_features(range(3), stop=3), "np")
    model.export_onnx(path := tmp_path / "graph.onnx", opset=asked)
    graph = onnx.load(path)
    onnx.checker.check_model(graph)
    assert (graph.opset_import[0].version, graph.ir_version) == (opset, file_format)
    assert b"fscil_plugins" not in path.read_bytes()
    with pytest.raises(FscilError, match="from 18"):
        model.export_onnx(path, opset=11)


def test_a_head_that_cannot_be_exported_is_refused_by_name(tmp_path):
    class Branching(Nearest):
        def predict(self, queries):
            return super().predict(queries) * (2 if queries.features.sum() > 0 else 1)

    with pytest.raises(FscilError, match="The head 'Branching' can't be exported"):
        fit(digit_features(range(3), stop=3), ["np", Branching]).export_onnx(tmp_path / "graph.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cfscil", "nc-fscil"])
def test_a_wrapped_network_and_a_head_that_keeps_a_module_are_exported(method, folder, tmp_path):
    model = fit(folder, f"resnet20,{method},flip", options=short_options(method, {"resnet20.size": 8}), device="cpu")
    model.export_onnx(tmp_path / "model.onnx")

    image = digit_images(0, 0, 1)[0].convert("RGB")
    pixels = (np.asarray(image) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    inputs = {"images": pixels.transpose(2, 0, 1)[None].astype(np.float32)}
    probabilities, _, _ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    expected = dict(model.predict([image], top=6)[0].top)
    np.testing.assert_allclose(probabilities[0], [expected[name] for name in model.classes], atol=1e-4)
