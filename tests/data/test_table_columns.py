"""A column is taken for the labels only beyond doubt, and none that qualifies the rows is ignored."""

import pytest

from fscil_plugins import FscilError
from fscil_plugins._data.python_inputs import read_labelled
from fscil_plugins._data.reading import Reading
from helpers import THUMBNAIL

BIRDS = "owl owl wren wren bat bat"
CLASSES = "Aves Aves Aves Aves Mammalia Mammalia"
OWL, WREN, BAT = "1 1 0 0 0 0", "0 0 1 1 0 0", "0 0 0 0 1 1"
MIXED = "1 0 1 1 0 1"


@pytest.fixture
def labels_of(tmp_path):
    """Reads a table of these columns, whose cells are set apart by spaces, and returns its labels in the same way."""

    def read(columns, label_column=None):
        rows = list(zip(*(cells.split() for cells in columns.values()), strict=True))
        for number in range(len(rows)):
            THUMBNAIL.save(tmp_path / f"{number:02}.jpg")
        lines = [["path", *columns], *([f"{number:02}.jpg", *row] for number, row in enumerate(rows))]
        (tmp_path / "t.csv").write_text("\n".join(map(",".join, lines)))
        data = read_labelled(tmp_path / "t.csv", Reading(label_column=label_column))
        return " ".join(data.classes[item.label] for item in sorted(data.items, key=lambda item: item.name))

    return read


@pytest.mark.parametrize(
    "columns",
    [
        {"id": "1 2 3 4 5 6", "animal": BIRDS},
        {"label": BIRDS, "class": CLASSES, "can_sing": WREN},
        {"species": BIRDS, "author": "a b a b a b", "width": "3 4 5 6 7 8"},
        {"label": BIRDS, "confidence": "1 1 1 1 1 1", "ignore": "no no no no no no", "fold": "2 2 2 2 2 2"},
        {"label": BIRDS, "source": "train_21 test_21 train_21 test_21 a b", "check": " ".join(["valid"] * 6)},
        {"owl": OWL, "wren": WREN, "bat": BAT, "width": "3 4 5 6 7 8"},
        {"label": BIRDS, "a": OWL, "b": WREN, "c": BAT},
    ],
)
def test_a_clear_table_needs_no_help(labels_of, columns):
    assert labels_of(columns) == BIRDS


def test_a_column_of_ticks_may_have_any_name(labels_of):
    assert labels_of({"train": OWL, "target": WREN, "class": BAT}) == "train train target target class class"


@pytest.mark.parametrize(
    ("columns", "asked"),
    [
        ({"class": CLASSES, "species": BIRDS}, "species"),
        ({"class": CLASSES, "Common name": BIRDS}, "common_name"),
        ({"label": CLASSES, "choice": BIRDS}, "choice"),
        ({"label": BIRDS, "in_focus": MIXED}, "label"),
        ({"class": CLASSES, "owl": OWL, "wren": WREN, "bat": BAT}, "owl, wren,bat"),
    ],
)
def test_a_doubt_is_shown_and_the_user_settles_it(labels_of, columns, asked):
    with pytest.raises(FscilError, match="--label-column") as refusal:
        labels_of(columns)
    assert all(name in str(refusal.value) for name in columns)
    assert labels_of(columns, asked) == BIRDS


@pytest.mark.parametrize(
    "columns",
    [
        {"split": "train train test"},
        {"which": "train train test"},
        {"train": "1 1 0", "test": "0 0 1"},
        {"sharpness": "0.5 0.5 0.25"},
        {"text": "a b c d e f g h i j"},
    ],
)
def test_the_only_other_column_need_not_be_labels(labels_of, columns):
    with pytest.raises(FscilError, match="isn't clear which column"):
        labels_of(columns)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Confidence", MIXED),
        ("confidence", "0 0 0 0 0 0"),
        ("score", "0.9 0.9 0.2 0.9 0.9 0.9"),
        ("split", "0 0 1 0 0 2"),
        ("kfold", "0 1 2 0 1 2"),
        ("is_training_image", MIXED),
        ("isExcluded", "yes yes yes yes yes yes"),
        ("status", "ok ok wrong ok ok ok"),
        ("reviewStatus", "bad bad bad bad bad bad"),
        ("data_split", "0 1 2 0 1 2"),
        ("is_test", "1 1 1 1 1 1"),
        ("correct", "Y Y N Y Y Y"),
    ],
)
def test_a_qualifier_is_named_even_if_the_labels_are(labels_of, name, cells):
    for asked in (None, "label"):
        with pytest.raises(FscilError, match=f"column '{name}' has"):
            labels_of({"label": BIRDS, name: cells}, asked)


def test_a_column_of_parts_is_known_by_its_cells(labels_of):
    assert labels_of({"animal": BIRDS, "for": "train test train val train test"}) == "owl wren bat"
    with pytest.raises(FscilError, match="'for' that isn't train, validation or test: 5"):
        labels_of({"animal": BIRDS, "for": "train test train unused train test"})


@pytest.mark.parametrize(
    ("columns", "asked", "message"),
    [
        ({"owl": OWL, "wren": WREN, "bat": "1 0 0 0 1 1"}, None, "several labels: 2"),
        ({"owl": OWL, "wren": WREN, "bat": "0 0 0 0 1 0"}, None, "no label: 7"),
        ({"species": BIRDS}, "specis", "Did you mean 'species'"),
        ({"class": CLASSES, "species": BIRDS}, "class,species", "one column, or several of 0 and 1"),
    ],
)
def test_faulty_ticks_and_choices_are_named(labels_of, columns, asked, message):
    with pytest.raises(FscilError, match=message):
        labels_of(columns, asked)
