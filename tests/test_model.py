import csv
import io
import json
import shutil
import unicodedata

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import pil_to_tensor, to_tensor

from fscil_plugins import FscilError, fit, load, run
from fscil_plugins._data.memory import unlabelled
from helpers import SMALL, Nearest, Pixels, copy_of, digit_features, digit_images, own_process, write_digits

QUERIES = torch.cat(list(digit_features(start=100, stop=110).values()))
EXACT = ["proto", "np", "ncm", "teen", "gat", "whitened"]


def probabilities(model, queries=QUERIES):
    return [dict(prediction.top) for prediction in model.predict(queries, top=99)]


def assert_same(first, second):
    for one, other in zip(probabilities(first), probabilities(second), strict=True):
        assert one == pytest.approx(other, abs=2e-3)


def base_model(plugins):
    return fit(digit_features(range(5), stop=9), plugins, options={"gat.episodes": 3} if plugins == "gat" else {})


@pytest.fixture
def model(fscil, folder, tmp_path):
    assert fscil("fit", folder, "--model", tmp_path / "model.safetensors", "--plugins", "resnet18,np", *SMALL).code == 0
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("plugins", ["np", "ln,ncm"])
def test_sessions_added_in_separate_processes_predict_as_a_run_does(fscil, data, tmp_path, plugins):
    flowers, model = data / "flowers-mini", tmp_path / "model.safetensors"
    assert (
        fscil("run", "--plugins", plugins, "--dataset", flowers, "--base", 12, "--ways", 2, "--out", tmp_path).code == 0
    )
    classes = sorted((flowers / "train").iterdir())
    for session, own in enumerate([classes[:12], *(classes[start : start + 2] for start in range(12, 20, 2))]):
        for source in own:
            (target := tmp_path / "photos" / source.name).mkdir(parents=True)
            for file in sorted(source.iterdir())[: 5 if session else None]:
                shutil.copyfile(file, target / file.name)
        arguments = (
            ["add", model, target.parent] if session else ["fit", target.parent, "--model", model, "--plugins", plugins]
        )
        assert own_process(*arguments).code == 0
        shutil.rmtree(target.parent)
    expected = {
        str(flowers / row["item"]): row["predicted"] for row in csv.DictReader((tmp_path / "predictions.csv").open())
    }
    grown = load(model)
    assert {answer.path: answer.label for answer in grown.predict(flowers / "test")} == expected
    engine = grown._state.engine
    logits = engine.logits(engine.encode(list(unlabelled(flowers / "test" / classes[0].name))))[0]
    diagnostics = json.loads((tmp_path / "result.json").read_text())["runs"][0]["diagnostics"]
    assert logits.mean(0).tolist() == pytest.approx(next(iter(diagnostics.values()))[-1]["mean_logits"][0], abs=2e-3)


def test_the_default_model_works_from_two_classes_of_a_few_photos(fscil, data, tmp_path):
    flowers, model = data / "flowers-mini", tmp_path / "model.safetensors"
    for group, name, shots in (
        ("base", "camellia", 3),
        ("base", "gazania", 2),
        ("new", "petunia", 1),
        ("new", "snapdragon", 8),
    ):
        (tmp_path / group / name).mkdir(parents=True)
        for file in sorted((flowers / "train" / name).iterdir())[:shots]:
            shutil.copyfile(file, tmp_path / group / name / file.name)
    assert "fixed defaults" in fscil("fit", tmp_path / "base", "--model", model).err
    assert fscil("add", model, tmp_path / "new").code == 0
    tests = [flowers / "test" / name for name in ("camellia", "gazania", "petunia", "snapdragon")]
    answers = fscil("predict", model, *tests, "--json").json
    assert sum(answer["label"] in answer["path"] for answer in answers) >= 18
    assert fscil("predict", model, tests[0], "--reject", 0.05).refused("at least 50 images")


def test_the_review_finds_the_photo_that_is_out_of_place(data):
    photos = {folder.name: sorted(folder.iterdir()) for folder in (data / "flowers-mini/train").iterdir()}
    model = fit({name: photos[name][:3] for name in ("tiger lily", "camellia")})
    stray, clean = model.add(
        {"fire lily": [*photos["fire lily"][:4], photos["gazania"][0]], "petunia": photos["petunia"][:5]}
    )
    assert (stray.odd_one, stray.out_of_place, clean.out_of_place) == (str(photos["gazania"][0]), True, False)
    assert stray.nearest[0][0] == "tiger lily"
    assert stray.agreement < clean.agreement


def test_old_classes_keep_their_place_and_a_known_name_needs_a_choice(fscil, tmp_path):
    first = write_digits(tmp_path / "first", {"2": 2, "10": 1, "zebra": 3, "café": 4}, 0, 3)
    second = write_digits(tmp_path / "second", {"aardvark": 5, unicodedata.normalize("NFD", "café"): 4}, 3, 5)
    model = tmp_path / "model.safetensors"
    fscil("fit", first, "--model", model, "--plugins", "resnet18,np", *SMALL)
    before = model.read_bytes()
    assert fscil("add", model, second).refused("knows café", "--extend")
    assert fscil("fit", second, "--model", model).refused("--force")
    assert model.read_bytes() == before
    assert "aardvark: 2 photos" in fscil("add", model, second, "--extend").out
    listed = [tuple(row.values()) for row in fscil("classes", model, "--json").json]
    assert listed == [("10", 3), ("2", 3), ("café", 5), ("zebra", 3), ("aardvark", 2)]


def test_classes_are_renamed_removed_and_given_shots(fscil, model, folder):
    assert fscil("classes", model, "rename", "digit 0", "[red]=zero").code == 0
    assert fscil("classes", model, "rename", "digit 1", "digit 2").refused("taken")
    assert fscil("classes", model, "remove", "digit 3", "digit9").refused("Did you mean")
    assert fscil("classes", model, "remove", "digit 4", "digit 5").code == 0
    assert fscil("classes", model, "add-shots", "digit 1", folder / "test/digit 1").code == 0
    assert fscil("add", model, folder / "test/digit 5", "--name", "five").code == 0
    assert load(model).counts == {"[red]=zero": 12, "digit 1": 18, "digit 2": 12, "digit 3": 12, "five": 6}
    assert "[red]=zero" in fscil("classes", model).out


@pytest.mark.parametrize("plugins", EXACT)
def test_shots_that_come_later_count_as_if_they_had_come_with_the_class(plugins, log):
    at_once, in_two = base_model(plugins), base_model(plugins)
    at_once.add(digit_features([5], stop=7))
    in_two.add(digit_features([5], stop=3))
    in_two.add(digit_features([5], 3, 7), extend=True)
    assert_same(at_once, in_two)
    assert not [line for line in log if "exactly" in line]


@pytest.mark.parametrize("plugins", [*EXACT, "fecam"])
def test_a_removed_class_leaves_no_trace(plugins):
    never, removed = base_model(plugins), base_model(plugins)
    never.add(digit_features([6], stop=5))
    removed.add(digit_features([5, 6], stop=5))
    removed.remove("5")
    assert_same(never, removed)


def test_a_classifier_that_cannot_edit_exactly_says_so(log):
    with pytest.raises(FscilError, match="Nearest can't remove a class"):
        base_model([Nearest]).remove("0")
    (model := base_model("whitened")).remove("0")
    assert "'whitened' can't remove a class exactly" in log[-1]
    assert [answer.label for answer in model.predict(digit_features([4], stop=3)["4"])] == ["4"] * 3


@pytest.mark.parametrize(("plugins", "digit"), [(["np", Nearest(fail=True)], 5), ("np,ncm", 0)])
def test_a_failed_change_leaves_the_model_as_it_was(plugins, digit):
    model = base_model(plugins)
    before = probabilities(model), model.counts
    with pytest.raises(FscilError, match=r"asked to fail|balanced base prototype"):
        model.add(digit_features([digit], 20, 25), extend=True)
    assert (probabilities(model), model.counts) == before


def test_every_form_of_input_gives_the_same_model(folder):
    images = {f"digit {digit}": digit_images(digit, 0, 12) for digit in range(6)}
    flat = [image for own in images.values() for image in own]
    labels = [name for name in images for _ in range(12)]
    forms = [
        images,
        {name: folder / "train" / name for name in images},
        (torch.stack([pil_to_tensor(image) for image in flat]), labels),
        ([np.asarray(image.convert("RGB")) for image in flat], labels),
        ImageFolder(folder / "train", to_tensor),
    ]
    expected = probabilities(fit(folder, [Pixels, "ncm"]), folder / "test/digit 3")
    for form in forms:
        assert probabilities(fit(form, [Pixels, "ncm"]), digit_images(3, 12, 18)) == expected
    assert (
        run([Pixels, "np"], dataset=(images, ImageFolder(folder / "test")), base=4, ways=2)["summary"]["last"]["mean"]
        > 70
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"only": digit_images(0, 0, 3)}, "at least two classes"),
        ({"a": [], "b": digit_images(0, 0, 1)}, "no images: a"),
        ((digit_images(0, 0, 3), [0, 1]), "3 images and 2 labels"),
        ((torch.randn(2, 3, 8, 8), [0, 1]), "Don't normalise"),
        ({"a": "absent.jpg", "b": "absent.jpg"}, "no file or folder absent.jpg"),
        (42, "not a int"),
    ],
)
def test_faulty_training_data_is_named(data, message):
    with pytest.raises(FscilError, match=message):
        fit(data, [Pixels, "np"])


def test_top_five_of_two_classes_is_two():
    (answer,) = fit(digit_features(range(2))).predict(QUERIES[:1])
    assert len(answer.top) == 2
    assert sum(dict(answer.top).values()) == pytest.approx(1)


def test_predictions_come_as_a_table_json_or_csv(fscil, model, folder):
    fscil("classes", model, "rename", "digit 0", "=1+1")
    image = folder / "train/digit 0/000.png"
    (answer,) = fscil("predict", model, image, "--top", 2, "--json").json
    assert (answer["path"], answer["label"], list(answer["top"][1])) == (str(image), "=1+1", ["label", "probability"])
    (row,) = csv.DictReader(io.StringIO(fscil("predict", model, image, "--csv").out))
    assert (row["label"], float(row["probability_1"])) == (
        "'=1+1",
        pytest.approx(answer["top"][0]["probability"], abs=1e-5),
    )
    assert fscil("predict", model, image).out.splitlines()[1].startswith("=1+1")
    assert fscil("predict", model, image, "--top", 0).refused("at least 1")


def test_a_damaged_image_costs_no_other_prediction(fscil, model, folder, tmp_path):
    (copy_of(folder / "test", tmp_path / "photos") / "digit 0/broken.jpg").touch()
    strict = fscil("predict", model, tmp_path / "photos", "--json")
    assert strict.refused("broken.jpg")
    assert json.loads(strict.out) == fscil("predict", model, tmp_path / "photos", "--json", "--skip-damaged").json
    assert len(json.loads(strict.out)) == 36


def test_probabilities_are_calibrated_and_rejection_keeps_its_rate(data):
    tensors = load_file(file := data / "features/cub-dinov2.safetensors")
    features, labels = (tensors[f"train.{key}"] for key in ("features", "labels"))
    model = fit((features[labels < 100], labels[labels < 100]))
    answers, truth = model.predict(tensors["test.features"], top=1, reject=0.05), tensors["test.labels"].numpy()
    rejected, confidence = np.array([(a.label is None, a.top[0][1]) for a in answers]).T
    correct = np.array([int(a.top[0][0]) for a in answers]) == truth
    assert confidence[truth < 100].mean() == pytest.approx(correct[truth < 100].mean(), abs=0.06)
    assert 0.02 < rejected[truth < 100].mean() < 0.08
    assert rejected[truth >= 100].mean() > 0.3
    for rate in (5, 1e-5):
        with pytest.raises(FscilError, match="rate"):
            model.predict(features[:1], reject=rate)
    assert len(fit(file, "np").classes) == 200
