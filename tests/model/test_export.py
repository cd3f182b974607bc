import json
import re

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import ExifTags, Image

from builtin.short_trainings import short_options
from fscil_plugins import FscilError, fit
from helpers import PHOTO, REPOSITORY, THUMBNAIL, Nearest, Pixels, digit_features, digit_images

QUERIES = torch.cat(list(digit_features(start=100, stop=103).values()))


def awkward_photos(folder):
    """Photos that are on their side, partly transparent, very wide and very tall."""
    folder.mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    THUMBNAIL.transpose(Image.Transpose.ROTATE_90).save(folder / "turned.jpg", exif=exif)
    faded = THUMBNAIL.copy()
    faded.putalpha(Image.linear_gradient("L").resize(faded.size))
    faded.save(folder / "faded.png")
    THUMBNAIL.quantize(4).save(folder / "palette.gif", transparency=0)
    PHOTO.resize((300, 71)).save(folder / "wide.png")
    PHOTO.resize((33, 100)).save(folder / "tall.png")
    return folder


def operations_on_weights_alone(graph):
    weights = {weight.name for weight in graph.initializer}
    return [node.name for node in graph.node if node.op_type != "Identity" and set(node.input) <= weights]


@pytest.mark.network
@pytest.mark.slow
def test_the_manuals_recipe_answers_as_the_model_does(fscil, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fit(folder, "resnet18,looks", options={"resnet18.size": 64}, device="cpu")
    model.add({"seven": digit_images(7, 0, 5)})
    model.save("model")
    assert fscil("export", "model", "--onnx", "model").refused("model file itself")
    assert fscil("export", "model", "--onnx", "flowers.onnx").code == 0
    manual = (REPOSITORY / "docs/deployment.md").read_text()
    exec(re.search(r"```python classify.py\n(.*?)```", manual, re.DOTALL)[1], recipe := {})

    expected = model.predict([folder / "test", awkward_photos(tmp_path / "awkward")])
    paths = [answer.path for answer in expected]
    assert [recipe["classify"](path) for path in paths] == [
        (answer.label, pytest.approx(answer.top[0][1], abs=1e-3), answer.unfamiliar) for answer in expected
    ]
    assert {answer.unfamiliar for answer in expected} == {False, True}
    (features,) = recipe["session"].run(["features"], {"images": np.stack(list(map(recipe["prepare"], paths)))})
    np.testing.assert_allclose(features, model.encode(paths), atol=1e-3)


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plugins", "options"),
    [
        pytest.param("dino,looks", {"dino.size": 28}, marks=pytest.mark.network),
        pytest.param("resnet18,whitened", {"resnet18.size": 32}, marks=pytest.mark.network),
        (
            [Pixels, "proto", "np", "ncm", "teen", "ln", "gat", "sgd", "fecam", "ranpac"],
            {"ranpac.width": 100, "ln.steps": 20, "gat.episodes": 3},
        ),
        # In a sum, or with little training, an error of this head hardly shows.
        ([Pixels, "gat"], {"gat.episodes": 20, "gat.lr": 1e-3}),
        ([Pixels, "np", "looks", "vote"], {}),
        ([Pixels, "np", "logit-sum"], {}),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_opencv_4_gives_what_onnxruntime_and_the_model_give(plugins, options, classes, tmp_path):
    digits = {str(digit): digit_images(digit, 0, 8) for digit in range(classes)}
    model = fit(digits, plugins, options=options, device="cpu")
    model.export_onnx(path := tmp_path / "graph.onnx")
    # Whether OpenCV misreads such a result depends on what lies in its memory, so no comparison finds it every time.
    assert operations_on_weights_alone(onnx.load(path).graph) == []
    session, network = onnxruntime.InferenceSession(path), cv2.dnn.readNetFromONNX(str(path))
    rule = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])["images"]
    photos = [digit_images(digit, 50, 51)[0].convert("RGB").resize((rule["size"],) * 2) for digit in range(10)]
    images = ((np.stack(photos) / 255 - rule["mean"]) / rule["std"]).transpose(0, 3, 1, 2).astype(np.float32)

    outputs = ["probabilities", "features", "familiarity"]
    for batch in (images[:1], images[:3], images):
        network.setInput(batch, "images")
        for found, expected in zip(network.forward(outputs), session.run(outputs, {"images": batch}), strict=True):
            np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-3)
    assert network.forward("probabilities").max(1) == pytest.approx(
        [answer.top[0][1] for answer in model.predict(photos)], abs=1e-3
    )
