"""Fitting a model and adding classes to it, on real photos."""

import shutil

import pytest

import internals
from fscil_plugins import fit, load, run
from helpers import digit_features, own_process, read_csv


def copy_photos(class_folders, target, shots=None):
    """Copy the first photos of some classes, or all of them."""
    for folder in class_folders:
        (target / folder.name).mkdir(parents=True)
        for file in sorted(folder.iterdir())[:shots]:
            shutil.copyfile(file, target / folder.name / file.name)
    return target


@pytest.mark.network
@pytest.mark.slow
@pytest.mark.parametrize("plugins", ["np", "ln,ncm"])
def test_sessions_added_in_separate_processes_predict_as_a_run_does(data, tmp_path, plugins):
    flowers = data / "flowers-mini"
    result = run(plugins, dataset=flowers, base=12, ways=2, out=tmp_path)
    expected = {str(flowers / row["item"]): row["predicted"] for row in read_csv(tmp_path / "predictions.csv")}

    model = tmp_path / "model.safetensors"
    classes = sorted((flowers / "train").iterdir())
    photos = copy_photos(classes[:12], tmp_path / "photos")
    assert own_process("fit", photos, "--model", model, "--plugins", plugins, "--frame", "centre").code == 0
    for first in range(12, 20, 2):
        shutil.rmtree(photos)
        copy_photos(classes[first : first + 2], photos, shots=5)
        assert own_process("add", model, photos).code == 0

    grown = load(model)
    assert {answer.path: answer.label for answer in grown.predict(flowers / "test")} == expected
    logits = internals.logits(grown, flowers / "test" / classes[0].name)
    by_session = result["runs"][0]["diagnostics"][plugins.split(",")[0]]
    assert logits.mean(0).tolist() == pytest.approx(by_session[-1]["mean_logits"][0], abs=2e-3)


@pytest.mark.network
@pytest.mark.slow
def test_the_default_model_works_from_two_classes_of_a_few_photos(fscil, data, tmp_path):
    flowers, model = data / "flowers-mini", tmp_path / "model.safetensors"
    for group, name, shots in (
        ("base", "camellia", 3),
        ("base", "gazania", 2),
        ("new", "petunia", 1),
        ("new", "snapdragon", 8),
    ):
        copy_photos([flowers / "train" / name], tmp_path / group, shots)
    assert "fixed defaults" in fscil("fit", tmp_path / "base", "--model", model).err
    assert fscil("add", model, tmp_path / "new").code == 0
    tests = [flowers / "test" / name for name in ("camellia", "gazania", "petunia", "snapdragon")]
    answers = fscil("predict", model, *tests, "--json").json
    assert sum(answer["label"] in answer["path"] for answer in answers) >= 18
    assert fscil("predict", model, tests[0], "--reject", 0.05).refused("at least 50 images")


@pytest.mark.network
@pytest.mark.slow
def test_the_review_finds_the_photo_that_is_out_of_place(data):
    photos = {folder.name: sorted(folder.iterdir()) for folder in (data / "flowers-mini/train").iterdir()}
    model = fit({name: photos[name][:3] for name in ("tiger lily", "camellia")})
    stray, clean = model.add(
        {"fire lily": [*photos["fire lily"][:4], photos["gazania"][0]], "petunia": photos["petunia"][:5]}
    )
    assert (stray.odd_one, stray.out_of_place, clean.out_of_place) == (str(photos["gazania"][0]), True, False)
    assert stray.nearest[0][0] == "tiger lily"
    assert stray.agreement < clean.agreement


def test_top_five_of_two_classes_is_two():
    (answer,) = fit(digit_features(range(2))).predict(digit_features([0], 100, 101)["0"])
    assert len(answer.top) == 2
    assert sum(dict(answer.top).values()) == pytest.approx(1)
