"""A command replaces only its own earlier output, and on a full disk it loses nothing."""

import json
import resource
import shutil
import sys
from pathlib import Path

import pytest

from fscil_plugins import FscilError, fit, grid, load, run, undo
from helpers import REPOSITORY, digit_features, own_process, write_digits

ON_FEATURES = ["--dataset", "f.safetensors", "--base", 6, "--ways", 2]
GRID = '[run]\ndataset = "f.safetensors"\nbase = 6\nways = 2\n[axes]\nplugins = ["np", "teen"]\n'
ON_IMAGES = ["--dataset", "data", "--base", 3, "--ways", 1, "--shots", 2]
TRAINED = ["--plugins", "resnet20,cosine,np", "--set", "cosine.epochs=1", "--set", "resnet20.size=8"]

# Each command that writes, with one of its files.
COMMANDS = {
    "run": (["run", "--plugins", "np", *ON_FEATURES, "--out", "out"], "out/tables.tex"),
    "grid": (["grid", "grid.toml", "--out", "out"], "out/results.csv"),
    "features": (["features", "--plugins", "net.py:Net", *ON_IMAGES, "--out", "out.safetensors"], "out.safetensors"),
    "weights": (["run", *TRAINED, *ON_IMAGES, "--export-weights", "out.pth"], "out.pth"),
    "lists": (["data", "export", "f.safetensors", "--base", 6, "--ways", 2, "--out", "out"], "out/test.txt"),
    "bundle": (["export", "model.safetensors", "--bundle", "out.safetensors"], "out.safetensors"),
    "evaluate": (["evaluate", "model.safetensors", "f.safetensors", "--out", "out"], "out/evaluation.json"),
}


@pytest.fixture(autouse=True)
def project(lab, features, monkeypatch, no_figures):
    monkeypatch.chdir(lab.folder)
    shutil.copyfile(features, "f.safetensors")
    lab.write("grid.toml", GRID)
    fit(digit_features(), "np").save("model.safetensors")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_its_own_file_but_not_the_users_unless_forced(fscil, command):
    arguments, file = COMMANDS[command]
    assert [fscil(*arguments).code for _ in range(2)] == [0, 0]
    Path(file).write_text("my own work")
    assert fscil(*arguments).refused(file, "--force")
    assert Path(file).read_text() == "my own work"
    assert fscil(*arguments, "--force").code == 0
    assert Path(file).read_bytes() != b"my own work"


def test_a_report_keeps_an_edited_table_and_files_that_it_does_not_write(fscil, lab):
    lab.write("out/tuning.csv", "my own work")
    lab.write("out/figures/mine.pdf", "my own work")
    assert fscil("grid", "grid.toml", "--out", "out").code == 0
    lab.write("out/tables.md", "my own work")
    assert fscil("report", "out").refused("tables.md")
    assert fscil("report", "out", "--force").code == 0
    assert Path("out/tuning.csv").read_text() == Path("out/figures/mine.pdf").read_text() == "my own work"


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        (["--plugins", "teen"], "it is of np"),
        (["--set", "np.temperature=3"], "it has np.temperature="),
        (["--seeds", 1], "it has the seeds 0"),
        (["--shots", 1], "it has shots=5"),
        (["--seeds", "0,1"], None),
        (["--plugins", "Ours=np", "--metrics", "top5", "--dataset", "./f.safetensors"], None),
    ],
)
def test_a_run_replaces_only_the_result_of_the_same_run(fscil, flags, difference):
    arguments, _ = COMMANDS["run"]
    fscil(*arguments)
    again = fscil(*arguments, *flags)
    assert again.refused(difference) if difference else again.code == 0
    assert fscil(*arguments, *flags, "--force").code == 0


def test_runs_and_other_grids_keep_out_of_a_grids_folder(fscil, lab):
    fscil("grid", "grid.toml", "--out", "out")
    lab.write("other.toml", GRID.replace('"np", "teen"', '"ncm"'))
    assert fscil("grid", "other.toml", "--out", "out").refused("holds another grid, 'grid'")
    assert fscil(*COMMANDS["run"][0]).refused("holds a grid")
    lab.write("renamed.toml", GRID.replace('"teen"', '"ncm"'))
    assert "1 done, 1 to run" in fscil("grid", "renamed.toml", "--out", "out").err


def as_version_0_2_left_it(folder):
    for name in (".fscil-outputs.json", "main.csv", "notes.csv", "tidy.csv"):
        (folder / name).unlink()
    for name in ("made-with", "tables"):
        shutil.rmtree(folder / name)
    (folder / "tables.md").write_text("## data: 4 base classes\n\n| method | last | average |\n")


@pytest.mark.parametrize("command", ["run", "grid"])
def test_a_folder_from_before_the_list_of_outputs_is_still_its_commands_own(fscil, command):
    arguments, file = COMMANDS[command]
    fscil(*arguments)
    as_version_0_2_left_it(Path("out"))
    assert fscil(*arguments).code == 0
    as_version_0_2_left_it(Path("out"))
    Path(file).write_text("my own work")
    assert fscil(*arguments).refused(file)


def test_the_features_of_another_backbone_are_in_the_way(fscil):
    arguments, file = COMMANDS["features"]
    fscil(*arguments)
    assert fscil(*arguments, "--plugins", f"{REPOSITORY}/tests/helpers.py:Pixels").refused(file, "other work")


def test_a_model_file_is_never_lost():
    before = Path("model.safetensors").read_bytes()
    other = fit(digit_features(range(3)), "np")
    with pytest.raises(FscilError, match="is a model file"):
        other.export_onnx("model.safetensors", force=True)
    for replace in (other.export_bundle, other.save):
        replace("model.safetensors", force=True)
        assert len(load("model.safetensors").classes) == 3
        undo("model.safetensors")
        assert Path("model.safetensors").read_bytes() == before
    with pytest.raises(FscilError, match="is no model file"):
        other.save("grid.toml")


def on_a_full_disk(*arguments, room=900, **keywords):
    """A limit on the size of files stands for a disk that fills up during the command."""
    return own_process(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)), **keywords
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "printed"),
    [("run", "harmonic"), ("grid", "harmonic"), ("weights", "harmonic"), ("evaluate", "ccuracy"), ("lists", "")],
)
def test_on_a_full_disk_the_result_is_printed_and_nothing_is_half_written(command, printed):
    arguments, file = COMMANDS[command]
    ran = on_a_full_disk(*arguments, room=6000 if command == "grid" else 900)  # A grid first writes its `made-with`.
    assert ran.refused("Could not write", "Is the disk full?") and printed in ran.out
    assert not Path(file).exists() and not list(Path().glob("out/session_*"))
    assert all(json.loads(written.read_text()) for written in Path().glob("out/**/*.json"))


@pytest.mark.slow
def test_a_full_cache_costs_no_result():
    ran = on_a_full_disk("run", *TRAINED, *ON_IMAGES)
    assert (ran.code, "harmonic" in ran.out, ran.err.count("full or read-only")) == (0, True, 1)


@pytest.mark.slow
def test_training_images_that_do_not_fit_the_disk_get_a_message():
    program = [sys.executable, "-c", "from fscil_plugins._data import images; images._array_on_disk((10**6,))"]
    assert "FscilError: The decoded training images need" in on_a_full_disk(command=program).err


def test_a_file_of_a_run_may_be_edited_or_moved_but_not_swapped(fscil, lab):
    def run_with(table):
        plugins = ["--plugins", "net.py:Net,shift.py:Shift,np", "--set", f"Shift.table={table}"]
        return fscil("run", *plugins, *ON_IMAGES, "--out", "out")

    run_with("table.txt")
    lab.write("table.txt", "BIAS = 2")
    lab.write("moved.txt", "BIAS = 2")
    lab.write("other/moved.txt", "BIAS = 3")
    assert [run_with(table).code for table in ("table.txt", "moved.txt")] == [0, 0]
    assert run_with("other/moved.txt").refused("Shift.table=moved.txt")


def test_other_data_is_other_work(fscil, lab):
    def run_on(start):
        run("np", dataset=(digit_features(), digit_features(start=start, stop=50)), base=6, ways=2, out="run")

    run_on(30)
    run_on(30)
    with pytest.raises(FscilError, match="it is on other data"):
        run_on(40)

    arguments, file = COMMANDS["features"]
    fscil(*arguments)
    write_digits(lab.folder / "other/train", {str(digit): digit + 4 for digit in range(4)}, 0, 4)
    assert fscil(*arguments, "--dataset", "other").refused(file)


def test_a_grid_without_a_title_is_another_one_if_it_has_other_cells():
    def run_grid(plugins, **keywords):
        tables = {"run": {"dataset": "f.safetensors", "base": 6, "ways": 2}, "axes": {"plugins": [plugins]}}
        grid(tables, out="out", **keywords)

    run_grid("np")
    run_grid("np", shots=1)
    with pytest.raises(FscilError, match="holds another grid"):
        run_grid("teen")
    run_grid("teen", force=True, fresh=True)
    assert len(list(Path("out/cells").iterdir())) == 3
