"""`--class-order novel` shuffles the novel classes, and keeps the standard base session and shots."""

import json

import pytest

from fscil_plugins import Trainer, run
from fscil_plugins._results.result import read_result
from helpers import Pixels, read_csv, write_digits

NAMES = {str(digit): digit for digit in range(9)}


class Idle(Trainer):
    def train_base(self, training):
        pass


@pytest.fixture
def photos(tmp_path):
    """A folder without a test part."""
    return write_digits(tmp_path / "photos", NAMES, 0, 10)


@pytest.fixture
def export(fscil, photos, tmp_path):
    def lists(name, *flags):
        assert fscil("data", "export", photos, *flags, "--out", tmp_path / name).code == 0
        return [file.read_text().split() for file in sorted((tmp_path / name).glob("*.txt"))]

    return lists


def classes_of(lists):
    return ["".join(sorted({item[0] for item in items})) for items in lists[:-1]]


def test_each_class_keeps_its_listed_images_in_whichever_session(export, tmp_path):
    standard = export("standard", "--base", 3, "--ways", 2, "--shots", 2, "--base-shots", 4, "--draw", "random")
    flags = ["--index-list", tmp_path / "standard", "--class-order", "novel"]
    first, second = (export(str(seed), *flags, "--seed", seed) for seed in (1, 2))
    assert classes_of(first) == ["012", "47", "36", "58"]
    assert classes_of(second) == ["012", "57", "36", "48"]
    for lists in (first, second):
        assert lists[0] == standard[0]
        assert sorted(item for items in lists[1:4] for item in items) == [
            one for items in standard[1:4] for one in items
        ]
        assert sorted(lists[4]) == standard[4]
    assert export("early", *flags, "--seed", 1, "--sessions", 1)[:2] == first[:2]


def test_without_lists_the_base_and_the_test_images_are_those_of_the_first_seed(export):
    sizes = ["--base", 3, "--ways", 2]
    standard, shuffled = export("standard", *sizes), export("novel", *sizes, "--class-order", "novel", "--seed", 1)
    assert classes_of(shuffled) == ["012", "47", "36", "58"]
    assert (shuffled[0], sorted(shuffled[4])) == (standard[0], standard[4])


def test_one_network_serves_all_seeds(photos, cache):
    settings = {"base": 3, "ways": 2, "class_order": "novel", "seeds": [1, 2, 3]}
    result = run([Pixels, Idle, "np"], dataset=photos, **settings)
    assert (result["environment"]["trained_backbones"], result["config"]["train_seed"]) == (1, 0)
    assert len({tuple(one["class_names"]) for one in result["runs"]}) == 3
    assert len({one["sessions"][0]["accuracy"] for one in result["runs"]}) == 1
    assert run([Pixels, "np"], dataset=photos, train_seed=4, **settings)["config"]["train_seed"] == 4


def test_it_has_a_section_of_its_own(fscil, features, tmp_path, no_figures):
    for order in ("fixed", "novel"):
        run("np", dataset=features, base=4, ways=2, class_order=order, seeds=[1, 2], out=tmp_path / order)
    assert "The runs differ in the order of classes." in fscil("report", tmp_path).out
    rows = read_csv(tmp_path / "summary.csv")
    assert [(row["data"].rpartition(", ")[2], row["runs"]) for row in rows] == [
        ("class_order=fixed", "2"),
        ("class_order=novel", "2"),
    ]


def test_an_earlier_results_file_of_that_name_stays_a_file(features, tmp_path):
    result = run("np", dataset=features, base=4, ways=2)
    result["config"] |= {"class_order": "novel", "order_digest": "0" * 32}
    (tmp_path / "result.json").write_text(json.dumps(result))
    assert read_result(tmp_path / "result.json")["config"]["class_order"] == "./novel"
