import itertools
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fscil_plugins import Data, FscilError, Item, run
from fscil_plugins._data.protocol import make_plan
from fscil_plugins._settings import Settings
from helpers import Pixels, copy_of, write_digits


def runs(dataset, **settings):
    return run([Pixels, "np"], dataset=dataset, **settings)["runs"]


@given(
    base=st.integers(1, 4),
    ways=st.integers(1, 3),
    sessions=st.integers(1, 3),
    shots=st.integers(1, 4),
    seed=st.integers(0, 2**40),
    draw=st.sampled_from(["fixed", "random"]),
    order=st.sampled_from(["fixed", "random"]),
    split=st.booleans(),
)
def test_sessions_are_disjoint_complete_and_repeatable(base, ways, sessions, shots, seed, draw, order, split):
    classes = base + ways * sessions
    items = [Item(f"{row}", row % classes, None, test=split and row < 2 * classes) for row in range(8 * classes)]
    data = Data([str(label) for label in range(classes)], items)
    settings = Settings(base=base, ways=ways, shots=shots, draw=draw, class_order=order)
    plan = make_plan(data, None, None, settings, seed)
    rows = [*itertools.chain(*plan.train), *plan.test]
    assert len(rows) == len(set(rows))
    assert [len(session) for session in plan.train] == [6 * base] + [shots * ways] * sessions
    assert [label for s in plan.train for label in sorted(set(plan.labels_of(s)))] == list(range(classes))
    assert all(plan.classes[plan.labels[row]] == data.classes[items[row].label] for row in rows)
    assert plan == make_plan(data, None, None, settings, seed)


def test_five_seeds_give_five_draws_that_all_methods_share(features):
    settings = {"dataset": features, "base": 6, "ways": 2, "draw": "random", "seeds": range(5)}
    first, second = ([one["split"] for one in run(name, **settings)["runs"]] for name in ("np", "ncm"))
    assert first == second
    assert len(set(first)) == 5


def test_identical_runs_say_so_and_one_run_has_no_interval(features):
    assert "no variation" in str(run("np", dataset=features, base=6, ways=2, seeds="0,1"))
    single = run("np", dataset=features, base=6, ways=2)
    assert single["summary"]["last"]["low"] is None
    assert "interval" not in str(single)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "give --base and --ways"),
        ({"base": 3, "ways": 2}, "left over: digit 5"),
        ({"base": 6, "ways": 2}, "need 8 classes"),
        ({"base": 4, "ways": 2, "shots": 13}, r"too few training images: digit 4 \(12 of 13\)"),
        ({"protocol": "cifar100"}, "need 100 classes"),
    ],
)
def test_impossible_divisions_are_named(folder, settings, message):
    with pytest.raises(FscilError, match=message):
        runs(folder, **settings)


def test_classes_left_out_on_request_are_noted(folder):
    result = run([Pixels, "np"], dataset=folder, base=3, ways=2, sessions=1)
    assert result["notes"] == ["These classes are in no session: digit 5."]


@pytest.mark.parametrize("part", ["", "train"])
def test_exported_lists_reproduce_a_run_after_the_folder_has_moved(fscil, folder, tmp_path, part):
    original, lists = copy_of(folder / part, tmp_path / "original"), tmp_path / "lists"
    random = ["--draw", "random", "--class-order", "random", "--seed", 3]
    assert fscil("data", "export", original, "--base", 2, "--ways", 2, *random, "--out", lists).code == 0
    (expected,) = runs(original, base=2, ways=2, draw="random", class_order="random", seeds=3)
    (found,) = runs(shutil.move(original, tmp_path / "moved"), index_list=lists)
    assert found == expected | {"seed": 0}


@pytest.fixture
def twelve_sessions(fscil, tmp_path):
    images = write_digits(tmp_path / "images", {f"c{index:02}": index % 10 for index in range(13)}, 0, 8)
    assert fscil("data", "export", images, "--base", 2, "--ways", 1, "--out", tmp_path / "lists").code == 0
    return images, tmp_path / "lists"


def test_lists_are_read_in_numeric_order_and_as_windows_saves_them(twelve_sessions):
    images, lists = twelve_sessions
    for file in lists.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"/", b"\\").replace(b"\n", b" \r\n\r\n"))
    assert runs(images, index_list=lists) == runs(images, base=2, ways=1)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("session_3.txt", "c03/gone.png", r"session_3.txt names 1 items that the data lacks: c03/gone.png"),
        ("session_3.txt", "", "session_3.txt is empty"),
        ("session_3.txt", "c03/000.png\nc03/000.png", "twice: c03/000.png"),
        ("session_14.txt", "c03/000.png", "lacks session_13.txt"),
        ("session_0.txt", "c03/000.png", "Number them from 1"),
    ],
)
def test_faulty_lists_are_named(twelve_sessions, file, text, message):
    images, lists = twelve_sessions
    (lists / file).write_text(text)
    with pytest.raises(FscilError, match=message):
        runs(images, index_list=lists)


def test_lists_may_not_train_on_test_images_or_be_contradicted(fscil, folder, tmp_path):
    fscil("data", "export", folder, "--base", 4, "--ways", 2, "--out", tmp_path)
    with pytest.raises(FscilError, match="lists fix the sessions"):
        runs(folder, index_list=tmp_path, base=2)
    (tmp_path / "test.txt").unlink()
    (tmp_path / "session_2.txt").write_text("test/digit 5/012.png")
    with pytest.raises(FscilError, match="train on test items"):
        runs(folder, index_list=tmp_path)
