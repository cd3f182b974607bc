"""A data set or a preset is a `.py` file or a program's object, wherever one is named."""

import json
import shutil

import pytest
import torch

from fscil_plugins import Benchmark, Data, Dataset, FscilError, Item, Preset, fit, grid, load, option, run
from helpers import Nearest, Pixels, digit_features, own_process, read_csv, runs_of

pytestmark = pytest.mark.usefixtures("no_figures")

DATA = """
from pathlib import Path
from fscil_plugins import Benchmark, Data, Dataset, Item, option
WAYS = 1
class Mine(Dataset):
    'Four digits.'
    benchmark = Benchmark(base=2, ways=WAYS, sessions=2 // WAYS, shots=2)
    tests: int = option(4, "The test images of a class.")
    names: Path | None = option(None, "A file of names.")
    def load(self, root):
        folder = Path(__file__).parent / "data"
        items = []
        for label in range(4):
            for part, count in (("train", 4), ("test", self.tests)):
                files = sorted((folder / part / str(label)).iterdir())[:count]
                items += [Item(f"{label}/{file.name}", label, file, test=part == "test") for file in files]
        return Data(self.names.read_text().split() if self.names else list("abcd"), items)
"""

PRESETS = """
from head import Head
from warmth import WARMTH
from fscil_plugins import Preset
class Own(Head):
    pass
OURS = Preset(
    summary="Our method.",
    plugins="net.py:Net,shift.py:Shift,presets.py:Own",
    options={"Own.temperature": WARMTH, "Shift.table": "table.txt"},
    datasets={"Mine": {"plugins": "net.py:Net,presets.py:Own", "Own.temperature": 7}},
)
"""

RUN = ["run", "--plugins", "lab/net.py:Net,np", "--dataset", "lab/mine.py:Mine"]
ON_FOLDER = ["--dataset", "lab/data", "--base", 3, "--ways", 1, "--shots", 2]


@pytest.fixture
def lab(lab, monkeypatch):
    """The working folder is the one above the files."""
    for name, text in (("mine.py", DATA), ("presets.py", PRESETS), ("warmth.py", "WARMTH = 2\n")):
        lab.write(name, text)
    monkeypatch.chdir(lab.folder.parent)
    return lab


class Vectors(Dataset):
    benchmark = Benchmark(base=2, ways=1, sessions=1)

    every: int = option(3, "One of this many is a test item.")

    def load(self, root):
        items = [Item(str(row), row // 30, None, test=row % self.every == 0) for row in range(90)]
        return Data(list("abc"), items, features=torch.cat(list(digit_features(range(3)).values())))


def option_of(result, alias, name):
    return next(member["options"][name] for member in result["config"]["members"] if member["alias"] == alias)


def number_tested(result):
    return sum(count for *_, count in result["runs"][0]["confusion"])


def test_a_file_gives_the_data_with_its_protocol_and_options_as_it_is_now(fscil, lab):
    first = fscil(*RUN, "--set", "Mine.tests=3", "--json").json
    config = first["config"]
    assert (config["dataset"], config["dataset_options"]) == ("lab/mine.py:Mine", {"tests": 3, "names": None})
    assert (config["base"], config["ways"], config["sessions"], config["shots"], number_tested(first)) == (
        2,
        1,
        2,
        2,
        12,
    )
    lab.set("mine.py", "WAYS", 2)
    assert fscil(*RUN, "--json").json["config"]["ways"] == 2


def test_a_files_protocol_serves_other_data_and_chooses_a_presets_options(fscil, lab):
    flags = ["--dataset", "lab/data", "--protocol", "lab/mine.py:Mine", "--preset", "lab/presets.py:OURS"]
    first = fscil("run", *flags, "--out", "out", "--json").json
    config = first["config"]
    assert (config["protocol"], config["base"], config["plugins"]) == ("Mine", 2, "Net,Own")
    assert option_of(first, "Own", "temperature") == 7
    lab.set("mine.py", "WAYS", 2)
    assert fscil("run", "--config", "out/result.json", "--json").json["config"]["key"] == config["key"]


def test_a_preset_names_plugins_and_files_beside_it_and_an_edit_takes_effect(fscil, lab):
    command = ["run", "--preset", "lab/presets.py:OURS", *ON_FOLDER, "--json"]
    first = fscil(*command, "--out", "out").json
    assert (first["config"]["preset"], first["config"]["plugins"]) == ("lab/presets.py:OURS", "Net,Shift,Own")
    assert (option_of(first, "Own", "temperature"), option_of(first, "Shift", "table")) == (2, "lab/table.txt")
    lab.set("warmth.py", "WARMTH", 3)
    assert option_of(fscil(*command).json, "Own", "temperature") == 3
    assert fscil("run", "--config", "out/result.json", "--json").json["config"]["key"] == first["config"]["key"]


@pytest.mark.slow
def test_a_moved_project_has_the_same_key_and_shares_a_section(fscil, lab, tmp_path):
    lab.write("names.txt", "w x y z")
    shutil.copytree(lab.folder, tmp_path / "moved")
    keys = set()
    for seed, name in enumerate(("lab", "moved")):
        flags = ["--preset", f"{name}/presets.py:OURS", "--dataset", f"{name}/mine.py:Mine"]
        flags += ["--set", f"Mine.names={name}/names.txt"]
        keys.add(fscil("run", *flags, "--json").json["config"]["key"])
        assert fscil("run", *flags, "--seeds", seed, "--out", f"out/{name}").code == 0
    assert len(keys) == 1
    assert fscil("report", "out").code == 0
    (row,) = read_csv(tmp_path / "out/summary.csv")
    assert (row["data"], row["runs"]) == ("Mine: 2 base classes + 2 sessions of 1, 2-shot", "2")


def test_paths_in_a_config_file_start_at_its_folder(fscil, lab):
    lab.write("settings/run.toml", 'dataset = "../mine.py:Mine"\npreset = "../presets.py:OURS"\nMine.tests = 1')
    result = fscil("run", "--config", "lab/settings/run.toml", "--json").json
    assert (result["config"]["dataset"], result["config"]["preset"]) == ("../mine.py:Mine", "../presets.py:OURS")
    assert number_tested(result) == 4


@pytest.mark.slow
def test_a_result_runs_again_on_the_data_set_that_made_it(fscil, lab):
    first = fscil(*RUN, "--set", "Mine.tests=3", "--out", "out", "--json").json
    assert (lab.folder.parent / "out/made-with/plugins/lab/mine.py").read_text() == DATA
    again = fscil("run", "--config", "out/result.json", "--json").json  # Its images lie beside the file.
    assert (again["config"]["dataset"], runs_of(again)) == ("lab/mine.py:Mine", runs_of(first))

    lab.write("mine.py", DATA.replace('Path(__file__).parent / "data"', "root"))
    first = fscil(*RUN, "--root", "lab/data", "--set", "Mine.tests=3", "--out", "other", "--json").json
    lab.set("mine.py", "WAYS", 2)
    again = fscil("run", "--config", "other/result.json", "--out", "other", "--json").json
    assert (again["config"]["key"], runs_of(again)) == (first["config"]["key"], runs_of(first))


GRID = """
[axes]
preset = ["presets.py:OURS", "plain.py:PLAIN"]
dataset = ["mine.py:Mine"]
Mine.tests = [1, 2]
"""


@pytest.fixture
def grid_file(lab):
    lab.write("plain.py", "from fscil_plugins import Preset\nPLAIN = Preset(summary='', plugins='net.py:Net,np')")
    lab.write("grid.toml", GRID)
    return lab.folder / "grid.toml"


@pytest.mark.slow
def test_a_grid_keeps_the_files_and_runs_again_what_an_edit_changes(fscil, lab, grid_file, tmp_path):
    assert fscil("grid", grid_file, "--out", "out").code == 0
    rows = read_csv(tmp_path / "out/results.csv")
    assert [(row["preset"], row["Mine.tests"]) for row in rows][1:3] == [
        ("presets.py:OURS", "2"),
        ("plain.py:PLAIN", "1"),
    ]
    kept = {file.name for file in (tmp_path / "out/made-with/plugins/lab").iterdir()}
    assert kept == {
        "deep",
        "head.py",
        "mine.py",
        "net.py",
        "norms.py",
        "plain.py",
        "pooling.py",
        "presets.py",
        "warmth.py",
    }
    assert str(tmp_path) not in "".join(file.read_text() for file in (tmp_path / "out/cells").iterdir())

    lab.write("plain.py", (lab.folder / "plain.py").read_text().replace(",np", ",ncm"))
    assert "4 cells: 2 done, 2 to run" in fscil("grid", grid_file, "--out", "out").err
    lab.write("mine.py", DATA + "UNUSED = 1")
    assert "4 cells run again: the code of 'Mine' has changed." in fscil("grid", grid_file, "--out", "out").err


@pytest.mark.slow
def test_ray_finds_the_files(fscil, grid_file, tmp_path):
    done = own_process("grid", "lab/grid.toml", "--out", "ray", "--executor", "ray", timeout=300)
    assert done.code == 0, done.err
    assert "4 cells: 4 done" in fscil("grid", grid_file, "--out", "ray").err
    fscil("grid", grid_file, "--out", "local")
    assert (tmp_path / "ray/results.csv").read_text() == (tmp_path / "local/results.csv").read_text()


def test_features_of_a_files_data_give_its_figures(fscil, lab):
    flags = ["--dataset", "lab/mine.py:Mine", "--set", "Mine.tests=3"]
    assert fscil("features", "--preset", "lab/presets.py:OURS", *flags, "--out", "f.safetensors").code == 0
    on_file = run("np", dataset="f.safetensors")
    assert on_file["config"]["protocol"] == "Mine"
    assert on_file["runs"][0]["sessions"] == fscil(*RUN[:3], *flags, "--json").json["runs"][0]["sessions"]


def test_the_other_commands_take_the_files(fscil, lab, tmp_path):
    assert "Mine: ready, 4 classes, 16 training and 16 test images" in fscil("data", "check", "lab/mine.py:Mine").out
    assert fscil("data", "export", "lab/mine.py:Mine", "--set", "Mine.tests=1", "--out", "lists").code == 0
    assert (tmp_path / "lists/test.txt").read_text().split() == [f"{label}/004.png" for label in range(4)]
    assert fscil("plugins", "lab/mine.py:Mine", "--json").json[0]["kind"] == "dataset"
    assert fscil("plugins", "lab/presets.py:OURS").out.splitlines()[:3] == [
        "OURS (preset, a file): Our method.",
        "",
        "On Mine: net.py:Net,presets.py:Own Own.temperature=7",
    ]


def test_a_model_is_fitted_and_synced_with_a_presets_file(fscil, lab, grid_file):
    assert fscil("fit", "lab/data", "--preset", "lab/plain.py:PLAIN", "--model", "m.safetensors").code == 0
    assert fscil("sync", "m.safetensors", "lab/data", "--preset", "lab/presets.py:OURS").code == 0
    plugins = ["lab/net.py:Net", "lab/shift.py:Shift", "lab/presets.py:Own"]
    with pytest.raises(FscilError, match="uses 'Own'"):
        load("m.safetensors", plugins=plugins[:2])
    assert len(load("m.safetensors", plugins=plugins, options={"Shift.table": "lab/table.txt"}).classes) == 4


def test_a_program_passes_the_objects(tmp_path, folder):
    preset = Preset(summary="Ours", plugins=[Nearest], datasets={"Vectors": {"Nearest.temperature": 3}})
    result = run(preset=preset, dataset=Vectors, out=tmp_path)
    config = result["config"]
    assert (config["preset"], config["dataset"], config["plugins"]) == ("Ours", "Vectors", "Nearest")
    assert (option_of(result, "Nearest", "temperature"), number_tested(result)) == (3, 30)
    assert number_tested(run("np", dataset=Vectors(every=2))) == 45
    assert number_tested(run("np", dataset=Vectors(every=2), options={"Vectors.every": 5})) == 18
    assert run([Pixels, "np"], dataset=folder, protocol=Vectors)["config"]["base"] == 2
    assert len(fit(folder, preset=Preset(summary="", plugins=[Pixels, "np"])).classes) == 6

    stored = json.loads((tmp_path / "result.json").read_text())
    stored["config"]["dataset_sources"] = {}  # So it is for a notebook's class.
    (tmp_path / "result.json").write_text(json.dumps(stored))
    with pytest.raises(FscilError, match="needs the data set Vectors"):
        run("np", config=tmp_path / "result.json")
    assert number_tested(run("np", config=tmp_path / "result.json", dataset=Vectors)) == 30


def test_a_program_passes_them_to_a_grid(tmp_path):
    presets = [Preset(summary="Ours", plugins=[Nearest]), Preset(summary="Theirs", plugins="np")]
    rows = grid({"axes": {"preset": presets, "Vectors.every": [2]}}, dataset=Vectors, out=tmp_path)
    expected = [run(preset=one, dataset=Vectors(every=2))["summary"]["last"]["mean"] for one in presets]
    assert [(row["preset"], row["last"]) for row in rows] == [
        ("Ours", round(expected[0], 4)),
        ("Theirs", round(expected[1], 4)),
    ]
    with pytest.raises(FscilError, match="two have 'Ours'"):
        grid({"axes": {"preset": [presets[0], Preset(summary="Ours", plugins="np")]}}, out=tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dataset", "lab/mine.py"], "Write it as path/to/file.py:Class"),
        (["--dataset", "lab/mine.py:Mien"], "Did you mean 'Mine'"),
        (["--dataset", "lab/head.py:Head"], "'Head' is no data set"),
        (["--dataset", "lab/mine.py:Mine", "--set", "Mine.test=1"], "Did you mean 'tests'"),
        (["--preset", "lab/absent.py:OURS"], "There is no preset file"),
        (["--preset", "lab/presets.py:Own"], "has no fscil_plugins.Preset named 'Own'. Choose from: OURS."),
    ],
)
def test_a_wrong_reference_is_named(fscil, lab, flags, message):
    assert fscil("run", *flags).refused(message)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("mine.py", 'list("abcd")', 'list("abc")', "The label of '3/000.png' is 3, and no index into the 3 classes"),
        ("mine.py", 'list("abcd")', 'list("abca")', "Several classes have the same name: a."),
        ("mine.py", "{label}/", "", "Several items have the same name: 000.png"),
        ("mine.py", "label, file,", "label, str(file),", "must be a Path or an array"),
        ("mine.py", "label, file,", "label, __import__('numpy').zeros((8, 8)),", "not float64 of the shape [8, 8]"),
        ("mine.py", "label, file,", "label, __import__('numpy').zeros(64, 'u1'),", "not uint8 of the shape [64]"),
        ("mine.py", "shots=2)", "shots=2, transform={'sise': 8})", "no field 'sise'. Did you mean 'size'"),
        ("mine.py", "shots=2)", "shots=2, transform={'size': (8, 8)})", "one whole number as size"),
        ("mine.py", "return Data", "Data", "load must return a fscil_plugins.Data"),
        ("mine.py", "items = []", "items = None", "'Mine' failed in load: TypeError"),
        ("mine.py", "benchmark =", "other =", "give --base and --ways"),
        ("presets.py", '"Own.temperature": 7', '"Onw.temperature": 7', "none of its plugins. Did you mean 'Own'?"),
        ("presets.py", '"Own.temperature": 7', "3: 7", 'options as {"ALIAS.OPTION": value}'),
        ("presets.py", 'datasets={"Mine"', 'datasets={"a.b": 1, "Mine"', 'datasets as {"NAME": options}'),
    ],
)
def test_a_faulty_file_is_named(fscil, lab, file, old, new, message):
    lab.write(file, (lab.folder / file).read_text().replace(old, new))
    assert fscil("run", "--preset", "lab/presets.py:OURS", "--dataset", "lab/mine.py:Mine").refused(message)
