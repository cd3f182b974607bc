import base64
import html
import io
import re

import pytest
from PIL import Image

from fscil_plugins import FscilError, fit
from helpers import Pixels, digit_features, digit_images, write_digits

ODD_NAME = "<b>one&"


@pytest.fixture
def model():
    return fit({name: digit_images(digit, 0, 30) for digit, name in enumerate(["zero", ODD_NAME])}, [Pixels, "np"])


@pytest.fixture
def photos(tmp_path):
    """Four zeros, and one more among the three ones."""
    write_digits(tmp_path / "photos", {"zero": 0}, 30, 34)
    write_digits(tmp_path / "photos", {ODD_NAME: 1}, 30, 33)
    return write_digits(tmp_path / "photos", {ODD_NAME: 0}, 40, 41)


def test_the_figures_follow_from_the_known_mistake(model, photos):
    found = model.evaluate(photos).as_json()
    assert found["accuracy"] == 87.5
    assert found["classes"] == {"zero": {"images": 4, "accuracy": 100}, ODD_NAME: {"images": 4, "accuracy": 75}}
    path = photos / ODD_NAME / "040.png"
    probability = pytest.approx(model.predict(path)[0].top[0][1])
    assert found["mistakes"] == [{"path": str(path), "class": ODD_NAME, "label": "zero", "probability": probability}]
    assert found["confusions"] == [{"class": ODD_NAME, "label": "zero", "images": 1}]
    assert found["trained_on"] == []


def test_other_classes_measure_rejection_and_not_accuracy(model, photos):
    write_digits(photos, {"four": 4}, 0, 20)
    evaluation = model.evaluate(photos, reject=0.1)
    rejected = [answer.label is None for answer in model.predict(photos / "four", reject=0.1)]
    assert (evaluation.accuracy, evaluation.unknown_classes) == (87.5, {"four": 20})
    assert evaluation.rejection.unknown_rejected == 5 * sum(rejected) > 50
    assert len(evaluation.rejection.accepted) == 20 - sum(rejected)


def test_the_page_has_a_thumbnail_of_each_mistake_and_names_as_text(model, photos, tmp_path):
    model.evaluate(photos, out=tmp_path / "out")
    page = (tmp_path / "out/mistakes.html").read_text()
    (jpeg,) = re.findall(r'base64,([^"]+)"', page)
    assert Image.open(io.BytesIO(base64.b64decode(html.unescape(jpeg)))).size == (8, 8)
    assert ODD_NAME not in page and html.escape(ODD_NAME) in page


@pytest.mark.network
def test_the_command_takes_the_test_part_and_leaves_out_training_photos(fscil, folder, tmp_path):
    fit(folder, "resnet18,np", options={"resnet18.size": 32}).save(file := tmp_path / "model")
    held_out = fscil("evaluate", file, folder, "--json")
    assert [figures["images"] for figures in held_out.json["classes"].values()] == [6] * 6
    assert held_out.json["trained_on"] == []
    assert fscil("evaluate", file, folder / "train").out == "It has learned 72 of the images, which are left out.\n"


def test_learned_photos_count_in_no_figure(model, photos, tmp_path):
    model.add(write_digits(tmp_path / "learned", {"zero": 0}, 50, 70), extend=True)
    before = model.evaluate(photos).as_json()
    write_digits(photos, {"zero": 0}, 50, 70)
    after = model.evaluate(photos).as_json()
    assert len(after["trained_on"]) == 20
    assert after | {"trained_on": []} == before


def test_an_uncalibrated_model_says_that_it_cannot_reject():
    model = fit(digit_features(range(2), stop=3), "np")
    assert "can't reject these 4 images" in str(model.evaluate(digit_features(range(3), 3, 7)))
    with pytest.raises(FscilError, match="has none of the classes 5"):
        model.evaluate(digit_features([5]))


@pytest.mark.slow
def test_the_page_counts_pairs_both_ways_enlarges_a_photo_and_says_what_it_is_of(page, tmp_path):
    names = ["zero", "one", "six", "four"]
    model = fit(
        {name: digit_images(digit, 0, 30) for name, digit in zip(names, [0, 1, 6, 4], strict=True)}, [Pixels, "np"]
    )
    write_digits(tmp_path / "photos", {"six": 4}, 30, 33)
    write_digits(tmp_path / "photos", {"zero": 1, "one": 0}, 30, 32)
    (tmp_path / "photos/one/broken.png").write_bytes(b"half")
    model.evaluate(tmp_path / "photos", out=tmp_path / "out", skip_damaged=True)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((tmp_path / "out/mistakes.html").as_uri())

    rows = [row.split("\t") for row in page.locator("table").first.locator("tbody tr").all_inner_texts()]
    assert [(set(row[:2]), row[2:]) for row in rows] == [
        ({"zero", "one"}, ["4", "2", "2"]),
        ({"six", "four"}, ["3", "3", "0"]),
    ]
    assert all(word in page.inner_text("body") for word in ("Pixels", "photos", "broken.png"))
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    photo = page.locator("img").first
    width = photo.bounding_box()["width"]
    photo.click()
    assert photo.bounding_box()["width"] > 2 * width
