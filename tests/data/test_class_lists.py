import json

import pytest

from fscil_plugins import FscilError
from fscil_plugins._data.class_lists import read_class_order

CLASSES = ["cat", "sea lion", "kite, black", "café #2", "[x]"]


def order_in(text, tmp_path, classes=CLASSES):
    (tmp_path / "order.txt").write_text(text, encoding="utf-8", newline="")
    return read_class_order(tmp_path / "order.txt", classes)


@pytest.mark.parametrize(
    "text",
    [
        "kite, black\ncat\n[x]\ncafé #2\nsea lion\n",
        "\ufeffkite, black \r\n\r\ncat\r\n[x]\r\ncafe\u0301 #2\r\n sea\xa0lion",
        "# The order of a paper\nkite, black\ncat  # a pet\n[x]\ncafé #2\nsea lion",
        json.dumps(["kite, black", "cat", "[x]", "café #2", "sea lion"], indent=1),
        "ORDER = ['kite, black', 'cat', '[x]', 'café #2', 'sea lion']",
        '"kite, black",cat,"[x]","café #2",sea lion',
        "order:\n  - kite, black\n  - cat\n  - '[x]'\n  - café #2\n  - sea lion",
        "2\n0\n4\n3\n1",
        "2 0\t4, 3;1",
        "3 1 5 4 2",
        "[2 0 4\n 3 1]",
        "# From [1]\norder = np.array([2, 0,  # base, as in the paper\n 4, 3, 1,])",
        '{"class_order": [[2, 0, 4], [3, 1]]}',
        "[np.int64(2), np.int64(0), np.int64(4), np.int64(3), np.int64(1)]",
        "2.000e+00\n0.000e+00\n4.000e+00\n3.000e+00\n1.000e+00",
        "---\nclass_order:\n- 2\n- 0\n- 4\n- 3\n- 1",
        "# A run\ngpus: [0, 1, 2, 3]\nshuffle_order: no\ndata:\n  class_order: [2, 0, 4, 3, 1]\nseeds: [4, 3]",
        "classes: [cat, sea lion]\norder:\n  - [2, 0, 4, 3, 1]",
        "mine: [2, 0, 4, 3, 1]",
        "Order:\n2\n0\n4\n3\n1",
        "channel_order: [2, 1, 0]\nclassNames: [2, 0, 4, 3, 1]",
    ],
)
def test_an_order_is_read_as_people_and_programs_write_it(text, tmp_path):
    assert order_in(text, tmp_path) == [2, 0, 4, 3, 1]


@pytest.mark.parametrize(
    ("name", "text"), [("order.yml", "- no\n- 007\n- yes"), ("order.JSON", '[\n\t"no",\n\t"007",\n\t"yes"\n]')]
)
def test_yaml_and_json_keep_names_as_text(name, text, tmp_path):
    (tmp_path / name).write_text(text, "utf-16")
    assert read_class_order(tmp_path / name, ["yes", "no", "007"]) == [1, 2, 0]


def test_numbers_that_are_the_classes_names_are_names(tmp_path):
    assert order_in("[2, 10, 1]", tmp_path, classes=["1", "10", "2"]) == [2, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat\nsea lion\ncat", "more than once: cat"),
        ("0 1 2 1", "more than once: 1"),
        ("cat\nsea loin", "no class 'sea loin'. Did you mean 'sea lion'"),
        ("class\n0\n1", "no class 'class'"),
        ("cat\n3", "both names and numbers"),
        ("0 1 7", "numbers 0 to 4, and not 7"),
        ("0 1.5", "no class '0 1.5'"),
        ("2 3 1", "may count from 0 or from 1"),
        ("A = [0, 1]\nB = [2, 3]", "no class 'B ='"),
        ("\n[]\n", "lists no class"),
        ("name: mine\ngpus: [0, 1]", "key such as 'order', and has lists under 'gpus'"),
        ("order_1: [0, 1]\norder_2: [1, 0]", "lists under 'order_1', 'order_2'"),
        ("order:\n- [0, 1, 2]\n- [2, 1, 0]", "has 2 orders"),
        ("name: mine\norder: [0, 1", "can't be read as YAML"),
        ("train:\n  devices: [0, 2]", "has lists under 'devices'"),
        ("base_classes: [0, 1]\nnovel: [2]", "has lists under 'base_classes', 'novel'"),
        pytest.param("0 " * 2**20, "limit of 1 MiB", id="too large"),
    ],
)
def test_a_faulty_list_is_named(text, message, tmp_path):
    with pytest.raises(FscilError, match=message):
        order_in(text, tmp_path)
