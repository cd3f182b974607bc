"""Benchmarks whose heads read the class names."""

import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from drifting import Drift
from fscil_plugins import FscilError, Wrapper, grid, run
from fscil_plugins._benchmark.features_export import export_features
from fscil_plugins._common.settings import Settings
from helpers import Nearest, Pixels, runs_of, write_features
from worded import WORDS, Worded, sentences_read, typical_image, write_words

WORDED = f"{Path(__file__).parent.parent / 'worded.py'}:Worded"


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return {"dataset": write_words(tmp_path_factory.mktemp("words")), "base": 6, "ways": 2}


@pytest.fixture(autouse=True)
def nothing_read_yet(cache):
    sentences_read().clear()


def name_features_in(backbones, **settings):
    """Return what a head gets in each session."""
    seen = []

    class Reader(Nearest):
        needs = property(lambda self: ["name_features"])

        def after_base(self, session):
            super().after_base(session)
            seen.append(session.name_features)

        def on_session(self, session):
            super().on_session(session)
            seen.append(session.name_features)

    run([*backbones, Reader()], **settings)
    return seen


def test_a_head_gets_the_names_so_far_in_the_columns_of_their_backbone(words):
    seen = name_features_in([Pixels, Worded], **words)
    assert [list(features.shape) for features in seen] == [[6, 384], [8, 384], [10, 384]]
    expected = F.normalize(torch.stack([typical_image(digit) for digit in range(10)]))
    torch.testing.assert_close(seen[-1], torch.cat([torch.zeros(10, 192), expected], 1))


def test_the_text_side_is_built_once_and_only_for_new_sentences(words):
    assert run([Worded, "np"], **words)["environment"]["encoded_images"] > 0
    assert sentences_read() == []

    def read_with(*templates):
        result = run([Worded(templates=templates), "zeroshot"], **words, seeds=[0, 1])
        assert result["environment"]["encoded_images"] == 0
        return [sentences_read().pop() for _ in list(sentences_read())]

    assert read_with("a {}") == [[f"a {word}" for word in WORDS]]
    assert read_with("a {}") == []
    assert read_with("a {}", "{}, {big}") == [[f"{word}, {{big}}" for word in WORDS]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_descriptions_count_as_much_as_the_templates(words, tmp_path, encoding, log):
    file = tmp_path / "descriptions.json"
    file.write_text(json.dumps({"ZERO": ["like an eight", "or a six"], "001.one": "a seven", "ten": []}), encoding)
    features = name_features_in([Worded(descriptions=file)], **words)[-1]
    typical = F.normalize(torch.stack([typical_image(digit) for digit in range(10)]))
    described = torch.stack([F.normalize(typical[8] + typical[6], dim=0), typical[7], *typical[2:]])
    torch.testing.assert_close(features, F.normalize(typical + described))
    assert any("has no descriptions of 002.two" in line for line in log)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("zero: round", "can't be read as JSON"), ('["round"]', "no class names"), ('{"a": [1]}', "sentences for 'a'")],
)
def test_faulty_descriptions_are_refused(words, tmp_path, text, cause):
    (file := tmp_path / "descriptions.json").write_text(text)
    with pytest.raises(FscilError, match=cause):
        run([Worded(descriptions=file), "zeroshot"], **words)


class Twice(Wrapper):
    def wrap_encode(self, encode, images):
        return encode(images).repeat(1, 2)


@pytest.mark.parametrize(
    ("plugins", "shots", "cause"),
    [
        ([Pixels, "zeroshot"], 5, "needs a backbone with a text side"),
        ([Worded(templates=("a photo", "of a {}")), "zeroshot"], 5, "Each template needs a {}"),
        ([Worded, Twice, "zeroshot"], 5, "can't be compared with the 192 of its text side"),
        ([Worded, "zeroshot", "np"], 0, "'np' can't learn a class from its name alone"),
        ([Worded, Drift, "zeroshot"], 0, "needs some shots"),
    ],
)
def test_what_cannot_work_is_refused(words, plugins, shots, cause):
    with pytest.raises(FscilError, match=cause):
        run(plugins, **words, shots=shots)


def test_features_without_names_are_refused(features):
    with pytest.raises(FscilError, match="needs the features of the class names"):
        run("zeroshot", dataset=features, base=6, ways=2)


@pytest.mark.parametrize("head", ["zeroshot", "bimc", "whitened-text"])
@pytest.mark.parametrize("validate", [False, True])
def test_novel_classes_are_learned_without_any_shot(words, head, validate):
    result = run([Pixels, Worded, head], **words, shots=0, validate=validate)
    assert result["config"]["shots"] == 0
    assert result["summary"]["novel"]["mean"] > 50 and result["summary"]["base"]["mean"] > 70
    assert any("extra information" in caveat for caveat in result["caveats"])


def test_a_run_without_shots_reads_no_training_image_of_a_novel_class_and_has_a_report(fscil, words, tmp_path):
    flags = [f"--{name}={value}" for name, value in words.items()]
    ran = fscil("run", "--plugins", f"{WORDED},zeroshot", *flags, "--shots", 0, "--out", tmp_path / "out", "--json")
    assert ran.json["environment"]["encoded_images"] == 6 * 12 + 10 * 20
    assert fscil("data", "export", *flags[1:], "--shots", 0, words["dataset"], "--out", tmp_path).refused("need some")


def test_a_features_file_has_the_names(words, tmp_path):
    plugins = [Pixels, Worded]
    export_features(Settings(plugins=plugins, **words), file := tmp_path / "words.safetensors")
    assert load_file(file)["names.features"].shape == (10, 384)
    on_images = run([*plugins, "bimc"], **words)
    assert runs_of(run("bimc", **words | {"dataset": file}))[0]["sessions"] == runs_of(on_images)[0]["sessions"]


def with_names(path, names):
    save_file(load_file(write_features(path)) | {"names.features": names}, path)
    return path


def test_a_hand_made_file_may_have_names_and_other_ones_are_other_data(tmp_path):
    typical = torch.stack([typical_image(digit)[:64] for digit in range(10)])
    right, wrong = (
        run("zeroshot", dataset=with_names(tmp_path / "own.safetensors", names), base=6, ways=2)
        for names in (typical, typical.roll(1, 0))
    )
    assert right["summary"]["last"]["mean"] > 70 > 10 > wrong["summary"]["last"]["mean"]
    assert right["config"]["key"] != wrong["config"]["key"]
    with pytest.raises(FscilError, match=r"must have the shape \[classes, dimensions\] = \[10, 64\]"):
        run("np", dataset=with_names(tmp_path / "own.safetensors", typical[:9]), base=6, ways=2)


def test_cells_that_share_features_get_their_own_names(words, tmp_path, no_figures):
    axes = {"plugins": [f"{WORDED},np", f"{WORDED},zeroshot"], "Worded.templates": [["a {}"], ["one {}"]]}
    grid({"run": words, "axes": axes}, out=tmp_path / "grid")
    results = [json.loads(file.read_text()) for file in (tmp_path / "grid/cells").glob("*.json")]
    last = sorted(one["summary"]["last"]["mean"] for one in results if "zeroshot" in one["config"]["plugins"])
    assert len(last) == 2 and last[0] < 20 and last[1] > 70
