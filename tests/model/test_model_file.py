import json
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file, save_file

from fscil_builtin.backbones._weights_files import locate
from fscil_plugins import FscilError, fit, load
from fscil_plugins._common.tensors import load_tensors, save_tensors
from helpers import DIGITS, REPOSITORY, Nearest, digit_features, digit_images, own_process, probabilities, write_digits

QUERIES = torch.cat(list(digit_features(start=100, stop=103).values()))


@pytest.fixture
def saved(tmp_path, folder):
    fit(folder, "resnet18,np", options={"resnet18.size": 32}).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, change):
    tensors, metadata = load_tensors(path)
    description = json.loads(metadata["model"])
    change(description)
    save_tensors(path, tensors, metadata | {"model": json.dumps(description)})


@pytest.mark.network
def test_a_format_1_file_opens_predicts_and_grows():
    """Never make this file again: every later release must open it as it is."""
    model = load(REPOSITORY / "tests/files/format-1.safetensors", device="cpu")
    expected = json.loads((REPOSITORY / "tests/files/format-1.json").read_text())
    answers = model.predict([image for digit in range(7) for image in digit_images(digit, 100, 102)], reject=0.1)
    assert [answer.label for answer in answers] == expected["labels"]
    assert [answer.top[0][1] for answer in answers] == pytest.approx(expected["probabilities"], abs=1e-3)
    model.add({"seven": digit_images(7, 0, 5)})
    assert model.counts == expected["counts"] | {"seven": 5}


def test_a_format_1_file_of_the_other_heads_opens_predicts_and_grows():
    model = load(REPOSITORY / "tests/files/format-1-heads.safetensors", device="cpu")
    expected = json.loads((REPOSITORY / "tests/files/format-1.json").read_text())["heads"]
    features = torch.tensor(DIGITS.data[:10, 16:40])
    assert [answer.top[0][1] for answer in model.predict(features)] == pytest.approx(expected, abs=1e-3)
    model.add({"7": digit_features([7], stop=5)["7"][:, 16:40]})
    assert model.predict(features)[7].label == "7"


def test_a_grown_file_with_a_gram_matrix_and_dense_whiteners_goes_on_as_its_release_did(log):
    model = load(REPOSITORY / "tests/files/format-2-ranpac.safetensors", device="cpu")
    expected = json.loads((REPOSITORY / "tests/files/format-2-ranpac.json").read_text())
    features = torch.tensor(DIGITS.data[:10, 16:40])
    assert [answer.top[0][1] for answer in model.predict(features)] == pytest.approx(expected["as saved"], abs=1e-3)
    model.add({"7": digit_features([7], stop=5)["7"][:, 16:40]})
    # That release calibrated again, to this temperature. Without the photos' features, today's keeps the file's.
    ratio = model._state.learned.temperature / 0.63795
    found = [
        float((torch.tensor(list(row.values())).log() * ratio).softmax(0)[0]) for row in probabilities(model, features)
    ]
    assert found == pytest.approx(expected["with a seventh class"], abs=1e-3)
    assert not [line for line in log if "now gives other" in line]


def test_a_format_3_file_opens_predicts_and_is_corrected():
    """Never make this file again: every later release must open it as it is."""
    model = load(REPOSITORY / "tests/files/format-3.safetensors", device="cpu")
    expected = json.loads((REPOSITORY / "tests/files/format-3.json").read_text())
    answers = model.predict(torch.tensor(DIGITS.data[1000:1020, 16:40]), reject=0.1)
    assert [answer.label for answer in answers] == expected["labels"]
    assert [answer.top[0][1] for answer in answers] == pytest.approx(expected["probabilities"], abs=1e-3)
    assert [answer.nearest[0][0].digest for answer in answers] == expected["nearest"]
    model.relabel(digit_features([5], stop=10)["5"][:, 16:40], "5")
    assert model.counts == expected["counts"] | {"0 or 5": 10, "5": 10}


def test_a_trained_backbone_is_in_the_file(folder, tmp_path, cache, monkeypatch):
    options = {"resnet20.size": 12, "bidist.epochs": 1, "bidist.session_steps": 2}
    model = fit(folder, "resnet20,bidist,np", options=options, device="cpu")
    model.save(tmp_path / "model")
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "empty"))
    models = model, load(tmp_path / "model", device="cpu")
    for one in models:
        one.add({"seven": digit_images(7, 0, 3)})
    assert models[0].predict(folder / "test") == models[1].predict(folder / "test")
    with pytest.raises(FscilError, match="The head 'bidist' can't be exported"):
        model.export_onnx(tmp_path / "graph.onnx")


@pytest.mark.network
def test_files_that_are_no_whole_model_are_named(fscil, saved, features):
    assert fscil("classes", features).refused("no model file")
    tensors, metadata = load_tensors(saved)
    save_file(tensors, saved, metadata | {"format": "4"})
    assert fscil("classes", saved).refused("format 4", "Upgrade")
    saved.write_bytes(saved.read_bytes()[:-100])
    assert fscil("classes", saved).refused("cut off")


@pytest.mark.network
def test_other_weights_are_noticed_and_moved_ones_can_be_named(folder, tmp_path):
    weights = load_file(locate(None, "timm/resnet18.a1_in1k").path)
    save_file(weights, file := tmp_path / "weights.safetensors")
    fit(folder, "resnet18,np", options={"resnet18.size": 32, "resnet18.weights": file}).save(tmp_path / "model")
    moved = file.rename(tmp_path / "moved.safetensors")
    save_file(weights | {"bn1.bias": weights["bn1.bias"] + 1}, file)
    with pytest.raises(FscilError, match="differ from those that the model was fitted with"):
        load(tmp_path / "model")
    assert len(load(tmp_path / "model", options={"resnet18.weights": moved}).classes) == 6


@pytest.mark.network
@pytest.mark.parametrize("package", ["", "some-package"])
def test_loading_imports_nothing_that_the_file_names(saved, tmp_path, monkeypatch, package):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("trap", "trap:Trap", f"{tmp_path}/trap.py:Trap"):
        rewrite(saved, lambda model, name=name: model["members"][1].update(name=name, package=package))
        with pytest.raises(FscilError, match=package or "no installed package"):
            load(saved)
    assert not (tmp_path / "ran").exists()


def test_an_unpackaged_plugin_loads_when_the_user_names_it(tmp_path):
    model = fit(digit_features(range(3)), [Nearest])
    model.save(tmp_path / "model")
    assert load(tmp_path / "model", plugins=[Nearest]).predict(QUERIES) == model.predict(QUERIES)


@pytest.mark.network
@pytest.mark.slow
def test_a_full_disk_leaves_the_old_model_whole(saved, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), len(before)))

    before, new = saved.read_bytes(), write_digits(tmp_path / "new", {"seven": 7}, 0, 3)
    load(saved).add(new)  # Its features are now cached.
    assert own_process("add", saved, new, preexec_fn=limit_file_size).refused("Could not write", "Nothing was changed")
    assert saved.read_bytes() == before
    assert not list(tmp_path.glob(".*.partial"))


@pytest.mark.network
@pytest.mark.slow
def test_a_kill_while_writing_leaves_the_old_model_whole(fscil, saved, tmp_path):
    before, new = saved.read_bytes(), write_digits(tmp_path / "new", {"seven": 7}, 0, 3)
    load(saved).add(new)
    program = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); from fscil_plugins._cli import main; main()"
    assert subprocess.run([sys.executable, "-c", program, "add", saved, new]).returncode == -9
    assert saved.read_bytes() == before
    assert fscil("add", saved, new).code == 0
    assert not list(tmp_path.glob(".*.partial"))


@pytest.mark.network
@pytest.mark.slow
def test_two_adds_at_once_both_count(saved, tmp_path):
    folders = [write_digits(tmp_path / name, {name: digit}, 0, 3) for name, digit in (("seven", 7), ("eight", 8))]
    stale = load(saved)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda folder: own_process("add", saved, folder).code, folders)) == [0, 0]
    assert sorted(load(saved).classes[6:]) == ["eight", "seven"]
    with pytest.raises(FscilError, match="has changed since"):
        stale.save(saved)
