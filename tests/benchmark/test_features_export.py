"""A run on the file from `fscil features` equals the run on the images."""

import shutil

import pytest

from fscil_plugins import FscilError, run
from helpers import REPOSITORY, runs_of, write_digits

PIXELS = f"{REPOSITORY}/tests/helpers.py:Pixels"


@pytest.fixture
def export(fscil, tmp_path):
    def write(plugins, dataset, *flags):
        file = tmp_path / "features.safetensors"
        ran = fscil("features", "--plugins", plugins, "--dataset", dataset, *flags, "--out", file)
        assert ran.code == 0, ran.err
        return file

    return write


@pytest.fixture
def unmarked(tmp_path):
    return write_digits(tmp_path / "unmarked", {f"digit {digit}": digit for digit in range(8)}, 0, 15)


def test_a_data_sets_protocol_and_each_backbones_part_come_along(export, lab):
    backbones = f"{PIXELS},{lab.plugins('net.py:Net')}"
    options = {"Pixels.size": 8, "Net.size": 8, "Net.weight": 3}
    file = export(backbones, "digits", *(f"--set={key}={value}" for key, value in options.items()))
    for settings in ({}, {"draw": "random", "class_order": "random", "seeds": [3]}, {"validate": True}):
        on_images = run(f"{backbones},whitened", dataset="digits", options=options, **settings)
        on_features = run("whitened", dataset=file, **settings)
        assert runs_of(on_features) == runs_of(on_images)
    assert on_features["config"]["protocol"] == "digits"


@pytest.mark.parametrize("flags", [[], ["--base-shots", 4, "--base", 4, "--ways", 2]])
def test_a_folder_without_test_images_gives_the_same_split(export, unmarked, flags):
    file = export(PIXELS, unmarked, *flags)
    settings = {"base": 4, "ways": 2, "base_shots": 4}
    assert runs_of(run("np", dataset=file, **settings)) == runs_of(run(f"{PIXELS},np", dataset=unmarked, **settings))


def test_index_lists_come_along(fscil, export, unmarked, tmp_path):
    lists = tmp_path / "lists"
    fscil("data", "export", unmarked, "--base=4", "--ways=2", "--draw=random", "--class-order=random", "--out", lists)
    file = export(PIXELS, unmarked, "--index-list", lists)
    expected = runs_of(run(f"{PIXELS},np", dataset=unmarked, index_list=lists))
    assert runs_of(run("np", dataset=file)) == runs_of(run("np", dataset=file, index_list=lists)) == expected


def test_a_trained_networks_features_serve_only_splits_that_it_has_not_seen(export, lab, unmarked):
    backbone = lab.plugins("net.py:Net", "shift.py:Shift")
    file = export(backbone, unmarked, "--base", 6, "--ways", 2, "--seeds", 2)
    settings = {"base": 6, "ways": 2, "seeds": [2]}
    assert runs_of(run("np", dataset=file, **settings)) == runs_of(run(f"{backbone},np", dataset=unmarked, **settings))
    with pytest.raises(FscilError, match="Divide the data as `fscil features` did"):
        run("np", dataset=file, base=4, ways=2)
    with pytest.raises(FscilError, match="Validate on the images"):
        run("np", dataset=file, validate=True, **settings)


def test_a_damaged_file_is_refused(export, unmarked):
    file = export(PIXELS, unmarked)
    file.write_bytes(file.read_bytes()[:-2000] + bytes(2000))
    with pytest.raises(FscilError, match="has changed since"):
        run("np", dataset=file, base=4, ways=2)


def test_what_cannot_be_exported_is_named(fscil, features, folder, tmp_path):
    out = ["--out", tmp_path / "out.safetensors"]
    assert fscil("features", "--dataset", features, *out).refused("holds features already")
    assert fscil("features", "--dataset", folder, "--seeds", "0,1", *out).refused("one seed")
    assert fscil("features", "--dataset", folder, "--plugins", "resnet20", *out).refused("random weights")
    assert fscil("features", "--dataset", folder, "--out", tmp_path / "out.npz").refused("must end in .safetensors")
    shutil.copyfile(REPOSITORY / "tests/files/format-2.safetensors", out[1])
    assert fscil(
        "features", "--dataset", folder, "--plugins", f"{REPOSITORY}/tests/helpers.py:Pixels", *out, "--force"
    ).refused("is a model file")


@pytest.mark.network
@pytest.mark.slow
def test_real_weights_on_real_photos(export, data):
    file = export("resnet18", data / "flowers-mini")
    settings = {"base": 12, "ways": 2}
    assert runs_of(run("ln,ncm", dataset=file, **settings)) == runs_of(
        run("resnet18,ln,ncm", dataset=data / "flowers-mini", **settings)
    )


def test_a_file_of_the_first_format_opens_with_its_lists():
    """Never make this file again: every later release must open it as it is."""
    (record,) = run("np", dataset=REPOSITORY / "tests/files/features-1.safetensors")["runs"]
    assert record["class_names"] == ["digit 0", "digit 2", "digit 1", "digit 3"]
    assert (record["split"], record["final"]["last"]) == ("fe78267488a6", pytest.approx(100.00, abs=0.01))
