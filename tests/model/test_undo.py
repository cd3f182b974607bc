import hashlib
import shutil

import pytest

from fscil_plugins import FscilError, fit, load, purge, redo, undo
from fscil_plugins._model.edits import history
from helpers import REPOSITORY, Pixels, digit_features, digit_images


@pytest.fixture
def file(tmp_path):
    fit(digit_features(range(3), stop=4), "np").save(tmp_path / "model")
    return tmp_path / "model"


def test_each_kind_of_edit_is_taken_back_byte_for_byte(fscil, file):
    model = load(file)
    versions = []
    for edit in (
        lambda: model.add(digit_features([3], stop=3)),
        lambda: model.add(digit_features([3], 3, 5), extend=True),
        lambda: model.rename("3", "three"),
        lambda: model.rename("three", "3"),  # The file is now as it was two edits ago.
        lambda: model.remove("0"),
    ):
        versions.append(file.read_bytes())
        edit()
        model.save(file)
        model.save(file)  # This is no edit.
    for said in ("removing 0", "three to 3", "3 to three", "more photos for 3", "adding 3"):
        assert said in fscil("undo", file).out
        assert file.read_bytes() == versions.pop()
    assert fscil("undo", file).refused("no edit to undo")


def rename_first(file, name):
    model = load(file)
    model.rename(model.classes[0], name)
    model.save(file)


def test_the_last_ten_edits_are_kept(file):
    for number in range(12):
        rename_first(file, f"name {number}")
    assert len(list(file.parent.glob(".model.undo/*"))) == 10
    for _ in range(10):
        undo(file)
    assert load(file).classes[0] == "name 1"
    with pytest.raises(FscilError, match="no edit to undo"):
        undo(file)


def test_another_model_under_the_same_name_has_no_history(file, tmp_path):
    rename_first(file, "zero")
    fit(digit_features(range(4), stop=4), "np").save(tmp_path / "other")
    shutil.copyfile(tmp_path / "other", file)
    with pytest.raises(FscilError, match="no edit to undo"):
        undo(file)


def test_an_edit_that_was_killed_before_it_took_effect_does_not_count(file, monkeypatch):
    first = file.read_bytes()
    rename_first(file, "zero")
    keep = history.keep_before_replacing

    def keep_and_die(*arguments):
        keep(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(history, "keep_before_replacing", keep_and_die)
    with pytest.raises(KeyboardInterrupt):
        rename_first(file, "lost")
    undo(file)
    assert file.read_bytes() == first


def test_a_damaged_copy_never_replaces_the_model(file):
    rename_first(file, "zero")
    (copy,) = file.parent.glob(".model.undo/*")
    copy.write_bytes(copy.read_bytes()[:-1] + b"\x55")
    with pytest.raises(FscilError, match="damaged"):
        undo(file)
    assert load(file).classes[0] == "zero"


def test_undone_edits_can_be_made_again_until_the_next_edit(fscil, file):
    versions = [file.read_bytes()]
    for name in ("a", "0", "b"):
        rename_first(file, name)
        versions.append(file.read_bytes())
    assert fscil("redo", file).refused("no undone edit")
    for _ in range(3):
        undo(file)
    for version, said in zip(versions[1:], ("0 to a", "a to 0", "0 to b"), strict=True):
        assert said in fscil("redo", file).out
        assert file.read_bytes() == version
    undo(file)
    undo(file)
    assert file.read_bytes() == versions[1]
    rename_first(file, "0")
    with pytest.raises(FscilError, match="no undone edit"):
        redo(file)


@pytest.mark.parametrize("later_edits", [0, 11])
def test_after_a_purge_a_forgotten_photo_has_left_the_disk(cache, tmp_path, later_edits):
    def files_with(image):
        vector = model.encode(image)[0].numpy().tobytes()
        return [path.name for path in tmp_path.rglob("*") if path.is_file() and vector in path.read_bytes()]

    secret, other = digit_images(0, 0, 2)
    model = fit({"a": digit_images(0, 0, 3), "b": digit_images(1, 0, 3)}, [Pixels, "looks"])
    model.save(file := tmp_path / "model")
    model.forget(secret)
    model.save(file)
    for number in range(later_edits):
        model.rename(model.classes[0], f"name {number}")
        model.save(file)
    before = file.read_bytes()
    assert files_with(secret)

    assert "1 forgotten photos" in purge(file)
    assert files_with(secret) == []
    assert len(files_with(other)) == 2  # The model and the cache.
    assert file.read_bytes() == before
    with pytest.raises(FscilError, match="no edit to undo"):
        undo(file)


def test_a_purge_finds_a_photo_that_was_forgotten_before_the_first_save(cache, tmp_path):
    model = fit({"a": digit_images(0, 0, 3), "b": digit_images(1, 0, 3)}, [Pixels, "np"])
    model.forget(photo for photo in model.photos[:2])
    model.save(tmp_path / "model")
    assert "2 forgotten photos" in purge(tmp_path / "model")


def test_a_bundle_that_another_models_export_replaces_can_be_had_back(tmp_path):
    fit(digit_features(range(2), stop=3)).export_bundle(bundle := tmp_path / "bundle")
    before = bundle.read_bytes()
    fit(digit_features(range(2, 4), stop=3)).export_bundle(bundle)
    undo(bundle)
    assert bundle.read_bytes() == before


def test_the_history_of_an_earlier_release_goes_on(tmp_path):
    """It named each copy by its number and by the digest of the version that replaced it."""
    earlier, later = (REPOSITORY / f"tests/files/format-{name}.safetensors" for name in ("1-heads", "2-grown"))
    file = shutil.copyfile(later, tmp_path / "model")
    (tmp_path / ".model.undo").mkdir()
    digest = hashlib.sha256(later.read_bytes()).hexdigest()[:16]
    shutil.copyfile(earlier, tmp_path / f".model.undo/000000001-{digest}.safetensors")
    rename_first(file, "zero")
    for step, expected in ((undo, later), (undo, earlier), (redo, later)):
        step(file)
        assert file.read_bytes() == expected.read_bytes()
