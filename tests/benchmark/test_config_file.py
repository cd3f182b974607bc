import pytest

from helpers import write_features


def test_flags_override_a_config_and_its_paths_start_from_its_folder(fscil, tmp_path):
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
        ("[run] # é".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_faulty_configs_are_named(fscil, tmp_path, content, message):
    (tmp_path / "run.toml").write_bytes(content)
    assert fscil("run", "--config", tmp_path / "run.toml").refused(message)
