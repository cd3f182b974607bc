"""A report never merges results that were made differently, and never drops one."""

import json

import pytest

from fscil_plugins import run
from fscil_plugins._results.collect import collect
from helpers import REPOSITORY, Pixels, digit_images, read_csv, write_features


def save(folder, result):
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(result))


def seeds_by_row(folder):
    return [{label: list(row.runs) for label, row in section.methods.items()} for section in collect(folder).sections]


@pytest.mark.parametrize("draw", ["fixed", "random"])
def test_seeds_are_merged_only_on_the_same_images(lab, tmp_path, draw):
    for seed in range(3):
        if seed == 2:
            digit_images(7, 0, 1)[0].save(lab.folder / "data/train/0/000.png")
        save(tmp_path / f"out/{seed}", run(lab.plugins("net.py:Net", "np"), seeds=seed, draw=draw, **lab.settings))
    assert seeds_by_row(tmp_path / "out") == [{"Net,np": [0, 1]}, {"Net,np": [2]}]
    assert len({section.title for section in collect(tmp_path / "out").sections}) == 2


def test_seeds_are_merged_only_with_the_same_code(lab, tmp_path):
    for seed in range(3):
        if seed == 2:
            lab.set("norms.py", "POWER", 1)
        save(tmp_path / f"out/{seed}", run(lab.plugins("net.py:Net", "head.py:Head"), seeds=seed, **lab.settings))
    (rows,) = seeds_by_row(tmp_path / "out")
    assert list(rows.values()) == [[0, 1], [2]]
    assert all(label.startswith("Net,Head Head:code=") for label in rows)


@pytest.mark.parametrize("changed", ["dataset_code", "preprocessing"])
def test_seeds_are_merged_only_with_the_same_data_set_plugin(tmp_path, changed):
    result = run([Pixels, "np"], dataset="digits", base_shots=2)
    save(tmp_path / "out/a", result)
    result["runs"][0]["seed"] = 1
    if changed == "dataset_code":
        result["config"]["dataset_code"] = result["config"]["dataset_code"][::-1]
    else:
        result["config"]["backbones"]["Pixels"]["preprocessing"]["resize"] += 1
    save(tmp_path / "elsewhere", result)
    (tmp_path / "out/b").symlink_to(tmp_path / "elsewhere")
    (rows,) = seeds_by_row(tmp_path / "out")
    assert list(rows.values()) == [[0], [1]]


def test_a_repeated_seed_counts_once_if_it_agrees_and_gets_its_own_row_if_not(features, tmp_path):
    result = run("np", dataset=features, base=6, ways=2)
    save(tmp_path / "a", result)
    save(tmp_path / "b", result)
    assert seeds_by_row(tmp_path) == [{"np": [0]}]
    result["runs"][0]["final"]["last"] += 1
    save(tmp_path / "c", result)
    assert seeds_by_row(tmp_path) == [{"np": [0], "np (repeat 2)": [0]}]
    assert "different results for one seed" in collect(tmp_path).sections[0].notes[0]


def test_results_of_the_first_release_are_told_apart_by_their_versions(tmp_path):
    result = json.loads((REPOSITORY / "tests/files/format-1-result.json").read_text())
    save(tmp_path / "a", result)
    result["config"]["members"][0]["version"] = "0.2"
    save(tmp_path / "b", result)
    (rows,) = seeds_by_row(tmp_path)
    assert [label.rpartition(":")[2] for label in rows] == ["version=0.1.0", "version=0.2"]


def test_draws_that_cannot_differ_get_a_note_and_no_interval(tmp_path, no_figures):
    settings = {"dataset": write_features(tmp_path / "f.safetensors"), "base": 6, "ways": 2, "draw": "random"}
    forced = run("np", shots=30, seeds=[0, 1], out=tmp_path / "out", **settings)
    assert "4 of the 4 novel classes have no more training images than shots" in forced["notes"][0]
    assert forced["summary"]["last"]["low"] is None
    assert read_csv(tmp_path / "out/summary.csv")[0]["last_low"] == ""

    drawn = run("np", shots=29, seeds=[0, 1], **settings)
    assert drawn["notes"] == []
    assert drawn["summary"]["last"]["low"] is not None
