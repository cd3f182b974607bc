import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fscil_plugins import (
    Data,
    FscilError,
    Item,
    run,
)
from fscil_plugins._benchmark.split import make_split
from fscil_plugins._common.settings import Settings
from helpers import Pixels, runs_of


def runs(dataset, **settings):
    return runs_of(run([Pixels, "np"], dataset=dataset, **settings))


@given(
    base=st.integers(1, 4),
    ways=st.integers(1, 3),
    sessions=st.integers(1, 3),
    shots=st.integers(1, 4),
    seed=st.integers(0, 2**40),
    draw=st.sampled_from(["fixed", "random"]),
    order=st.sampled_from(["fixed", "random"]),
    has_test_items=st.booleans(),
)
def test_sessions_are_disjoint_complete_and_repeatable(base, ways, sessions, shots, seed, draw, order, has_test_items):
    classes = base + ways * sessions
    items = [
        Item(f"{row}", row % classes, None, test=has_test_items and row < 2 * classes) for row in range(8 * classes)
    ]
    data = Data([str(label) for label in range(classes)], items)
    settings = Settings(base=base, ways=ways, shots=shots, draw=draw, class_order=order)
    split = make_split(data, None, None, settings, seed)
    rows = [*itertools.chain(*split.train), *split.test]
    assert len(rows) == len(set(rows))
    assert [len(session) for session in split.train] == [6 * base] + [shots * ways] * sessions
    assert [label for s in split.train for label in sorted(set(split.labels_of(s)))] == list(range(classes))
    assert all(split.classes[split.labels[row]] == data.classes[items[row].label] for row in rows)
    assert split == make_split(data, None, None, settings, seed)


def test_five_seeds_give_five_draws_that_all_methods_share(features):
    settings = {"dataset": features, "base": 6, "ways": 2, "draw": "random", "seeds": range(5)}
    first, second = ([one["split"] for one in run(name, **settings)["runs"]] for name in ("np", "ncm"))
    assert first == second
    assert len(set(first)) == 5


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
