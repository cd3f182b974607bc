"""`sync` makes a model match a folder, and the commands name its photos."""

import shutil

import pytest
import torch

from fscil_plugins import FscilError, fit, load
from fscil_plugins._engine.encoding.feature_encoder import FeatureEncoder
from helpers import REPOSITORY, THUMBNAIL, Pixels, digit_features, probabilities, write_digits

PIXELS = f"{REPOSITORY}/tests/helpers.py:Pixels"
NAMES = {"zero": 0, "one": 1, "two": 2}


@pytest.fixture
def photos(tmp_path):
    return write_digits(tmp_path / "photos", NAMES, 0, 4)


@pytest.fixture
def encoded(monkeypatch):
    """The names of the files that are asked of a backbone or of its cache."""
    names, encode = [], FeatureEncoder.encode

    def note_and_encode(self, images, **keywords):
        names.extend(image.name.rpartition("/")[2] for image in images)
        return encode(self, images, **keywords)

    monkeypatch.setattr(FeatureEncoder, "encode", note_and_encode)
    return names


def reorganise(photos):
    (photos / "one/000.png").unlink()
    (photos / "zero/003.png").rename(photos / "two/moved.png")
    write_digits(photos, {"zzz": 7}, 8, 10)


def test_it_becomes_what_fit_makes_and_encodes_only_what_is_new(photos, encoded, folder):
    model = fit(photos, [Pixels, "looks"])
    reorganise(photos)
    encoded.clear()
    model.sync(photos)
    assert encoded == ["008.png", "009.png"]
    assert [(photo.file, photo.step) for photo in model.photos[-3:]] == [("002.png", 0), ("008.png", 1), ("009.png", 1)]
    assert probabilities(model, folder / "test") == probabilities(fit(photos, [Pixels, "looks"]), folder / "test")


def test_nothing_new_is_no_edit(photos, tmp_path):
    model = fit(photos, [Pixels, "ncm"])
    model.save(tmp_path / "before")
    model.sync(photos)
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_another_head_costs_no_encoding_and_another_backbone_does(photos, encoded):
    model = fit(photos, [Pixels, "np"])
    encoded.clear()
    model.sync(photos, [Pixels, "ncm"])
    assert (repr(model), encoded) == ("<Model Pixels,ncm: 3 classes>", [])
    model.sync(photos, [Pixels, "ncm"], options={"Pixels.mean": "0,0,0"})
    assert len(encoded) == 12
    with pytest.raises(FscilError, match="go with new plugins"):
        model.sync(photos, options={"Pixels.size": 4})


def test_it_gives_an_old_model_a_table(tmp_path):
    file = shutil.copyfile(REPOSITORY / "tests/files/format-2-grown.safetensors", tmp_path / "model")
    model = load(file, device="cpu")
    photos = digit_features(range(6), stop=10)
    model.sync(photos)
    model.save(file)
    model = load(file, device="cpu")
    model.forget(photos["3"][:2])
    assert model.counts == dict.fromkeys("012345", 10) | {"3": 8}
    assert model.predict(photos["5"][:1], reject=0.1)[0].nearest[0][1] == pytest.approx(1)


def test_the_commands_take_a_photo_by_its_file_its_name_or_its_digest(fscil, photos, tmp_path):
    def command(name, *arguments):
        return fscil(name, tmp_path / "model", *arguments, "--plugin", PIXELS)

    fscil("fit", photos, "--model", tmp_path / "model", "--plugins", f"{PIXELS},looks")
    reorganise(photos)
    assert "13 images in 4 classes: 2 are new, 1 have another label, and 1 are forgotten" in command("sync", photos).out
    listed = fscil("photos", tmp_path / "model", "list", "two", "--json").json
    assert [photo["file"] for photo in listed] == ["000.png", "001.png", "002.png", "003.png", "moved.png"]

    assert command("photos", "forget", "001.png").refused("3 photos called 001.png", listed[1]["digest"])
    assert command("photos", "forget", "absent.png").refused("no photo of that name")
    assert command("photos", "forget", listed[1]["digest"], photos / "one/001.png").code == 0
    assert command("photos", "forget", photos / "one/moved.png").refused("There is no file")
    assert command("photos", "relabel", "zero", "deleted/two/moved.png").code == 0
    counts = command("classes", "merge", "zzz", "one", "--json").json
    assert {known["name"]: known["images"] for known in counts} == {"one": 4, "two": 3, "zero": 4}


def test_new_plugins_need_nothing_of_the_old_and_keep_the_frame(fscil, photos, tmp_path):
    model = fit(photos, [Pixels, "np"], frame="centre")
    cropped = model.encode(THUMBNAIL)
    model.sync(photos, [Pixels, "ncm"])
    assert torch.equal(model.encode(THUMBNAIL), cropped)
    model.save(file := tmp_path / "model")
    assert "fitted anew" in fscil("sync", file, photos, "--plugins", f"{PIXELS},looks").err
    assert repr(load(file, plugins=[Pixels])) == "<Model Pixels,looks: 3 classes>"


def test_a_relabelled_file_takes_the_place_that_its_folder_would_give_it(photos, folder):
    stray = write_digits(photos, {"zero": 1}, 9, 10) / "zero/009.png"
    stray = stray.rename(photos / "zero/0015.png")
    model = fit(photos, [Pixels, "ln"], options={"ln.steps": 20})
    model.relabel(stray, "one")
    stray.rename(photos / "one/0015.png")
    expected = fit(photos, [Pixels, "ln"], options={"ln.steps": 20})
    assert probabilities(model, folder / "test") == probabilities(expected, folder / "test")
