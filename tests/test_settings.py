from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fscil_plugins import FscilError
from fscil_plugins._catalogue import typed
from fscil_plugins._options import Option
from helpers import SMALL, write_features

KINDS = [int, float, bool, str, Literal["a", "b"], tuple[float, ...], int | None]


@given(st.one_of(st.integers(0, 2**63), st.booleans(), st.floats(allow_nan=False, allow_infinity=False)))
def test_a_typed_value_reads_back(value):
    assert Option("x", type(value), None).parse(f" {value} ") == value
    assert Option("x", tuple[type(value), ...], None).parse(f"{value}, {value}") == (value, value)


@given(st.sampled_from(KINDS), st.one_of(st.text(), st.floats(), st.booleans(), st.lists(st.text(), max_size=2)))
def test_any_value_parses_to_a_fixed_point_or_is_refused(kind, value):
    option = Option("x", kind, None)
    try:
        parsed = option.parse(value)
    except FscilError as error:
        parsed = error
    assert str(parsed).startswith("x must be") if isinstance(parsed, FscilError) else option.parse(parsed) == parsed


def test_defaults_are_shown_as_they_are_typed():
    assert [typed(value) for value in (True, None, [0.6, 0.8], 5e-4)] == ["true", "none", "0.6,0.8", "0.0005"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--plugins dino,nmc", "Did you mean 'ncm'?"),
        ("--plugins ncm --set ncm.shot=3", "Did you mean 'shots'?"),
        ("--plugins ncm --set nmc.shots=3", "Did you mean 'ncm'?"),
        ("--plugins ncm --set ncm.shots=2.5", "shots must be a whole number"),
        ("--plugins ncm --set ncm.temperature=0", "must be above 0"),
        ("--plugins ncm --set ncm.temperature=nan", "a finite number"),
        ("--plugins ncm --set ncm.shots", "has no value"),
        ("--plugins ncm --set shots=3", "names no plugin"),
        ("--plugins ncm,ncm", "appears twice"),
        ("--plugins dino", "no classifier"),
        ("--plugins ncm,vote,logit-sum", "one aggregator"),
        ("--plugins resnet20,ncm", "random weights"),
        ("--plugins ce,resnet18,ncm", "right after the backbone"),
        ("--plugins resnet18,np --set np.base=trained", "needs a trained head"),
        ("--plugins resnet18,dino,sgd --set sgd.update=backbone", "exactly one backbone"),
        ("--plugins dino,np --set dino.size=100", "--set dino.size=98"),
        ("--plugins nonpc", "is a preset"),
        ("--plugins np --preset nonpc", "not both"),
        ("--preset nonp", "Did you mean 'nonpc'?"),
        ("--dataset digit", "Did you mean 'digits'?"),
        ("--seeds 1,1", "different numbers"),
        ("--seeds -1", "at least 0"),
        ("--draw sometimes", "one of fixed, random"),
        ("--config absent.toml", "no file"),
    ],
)
def test_mistakes_are_refused_before_any_work(fscil, cache, arguments, message):
    assert fscil("run", *arguments.split()).refused(message)
    assert not cache.exists()


def test_a_features_file_takes_no_backbone(fscil, features):
    assert fscil("run", "--plugins", "dino,np", "--dataset", features).refused("Leave out 'dino'")


def test_a_config_yields_to_flags_and_its_paths_are_its_own(fscil, tmp_path):
    write_features(tmp_path / "f.safetensors")
    text = """[run]
    plugins = "few=ncm, np"
    dataset = "f.safetensors"
    base = 6
    ways = "2"
    class-order = "Random"
    [run.set]
    few.shots = 3
    "few.temperature" = 0.5
    """
    (config := tmp_path / "run.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    found = fscil("run", "--config", config, "--ways", 4, "--set", "few.shots=2", "--json").json["config"]
    assert (found["base"], found["ways"], found["class_order"]) == (6, 4, "random")
    assert found["members"][0]["options"] == {"temperature": 0.5, "shots": 2}
    assert fscil("run", "--config", config, "--plugins", "teen", "--json").json["config"]["plugins"] == "teen"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"[run]\ndataset = ''", "dataset must be some text"),
        (b"[run]\nshot = 5", "Did you mean 'shots'?"),
        (b"[run]\nplugins = ['np']", "one comma-separated string"),
        (b"[run]\nshots = true", "whole number"),
        (b"shots = 1\n[run]\nbase = 2", "Move shots under [run]"),
        (b"[run]\nplugins = np", "line 2"),
        ("[run]".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_faulty_configs_are_named(fscil, tmp_path, content, message):
    (tmp_path / "run.toml").write_bytes(content)
    assert fscil("run", "--config", tmp_path / "run.toml").refused(message)


def test_a_preset_yields_to_options_and_lends_its_backbone(fscil, folder):
    arguments = ["--preset", "alice", "--dataset", folder, "--base", 4, "--ways", 2, *SMALL, "--set", "alice.epochs=1"]
    config = fscil("run", *arguments, "--set", "alice.projection=16", "--classifiers", "few=np", "--json").json[
        "config"
    ]
    options = config["members"][1]["options"]
    assert config["plugins"] == "resnet18,alice,few=np"
    assert (options["epochs"], options["lr"], options["mixes"]) == (1, 0.001, 0)
