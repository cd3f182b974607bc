"""A run takes its base classes from one data set and its novel classes from another."""

import shutil
from pathlib import Path

import pytest
import torch

from fscil_plugins import Benchmark, Data, Dataset, FscilError, Item, option, run
from helpers import DIGITS, Pixels, read_csv, runs_of, write_digits, write_features

pytestmark = pytest.mark.usefixtures("no_figures")

BOTH = ["--dataset", "first", "--novel-dataset", "second", "--ways", 2, "--shots", 2]


@pytest.fixture(autouse=True)
def folders(lab, monkeypatch):
    """`first` has a test part, and `second` has none. Both have a class named b."""
    monkeypatch.chdir(lab.folder)
    write_digits(Path("first/train"), {"a": 0, "b": 1, "c": 2}, 0, 6)
    write_digits(Path("first/test"), {"a": 0, "b": 1, "c": 2}, 6, 9)
    write_digits(Path("second"), {"b": 3, "x": 4, "y": 5, "z": 6}, 0, 5)


class Listed(Dataset):
    """Digits, whose items are named by their rows and listed in ROOT/NAME."""

    benchmark = Benchmark(base=2, ways=1, sessions=2, shots=1, transform={"size": 8, "resize": 10})
    digits = (0, 1, 2, 3)

    def load(self, root):
        images = [
            (15 * image).astype("uint8") for one in self.digits for image in DIGITS.images[DIGITS.target == one][:5]
        ]
        items = [Item(f"{row}", row // 5, image, test=row % 5 == 4) for row, image in enumerate(images)]
        return Data([str(label) for label in range(4)], items, by_file_name=True)

    def standard_lists(self, root):
        return root / type(self).__name__


class Other(Listed):
    benchmark = Benchmark(base=1, ways=3, sessions=1, transform={"size": 8, "resize": 16})
    digits = (4, 5, 6, 7)

    unused: int = option(0, "Nothing.")


def write_lists(folder, *sessions):
    Path(folder).mkdir()
    for number, rows in enumerate(sessions, start=1):
        Path(folder, f"session_{number}.txt").write_text("\n".join(map(str, rows)))


def lists_in(folder):
    return [file.read_text().splitlines() for file in sorted(Path(folder).glob("*.txt"))]


def test_equal_names_stay_apart_and_each_data_set_has_its_own_test_images():
    result = run([Pixels, "np"], dataset="first", novel_dataset="second", ways=2, shots=2, out="out")
    assert result["runs"][0]["class_names"] == ["a", "b", "c", "b (novel)", "x", "y", "z"]
    tested = [(row["item"].rpartition("/")[0], row["class"]) for row in read_csv(Path("out/predictions.csv"))]
    assert tested[5:] == [
        ("test/b", "b"),
        *[("test/c", "c")] * 3,
        ("novel:b", "b (novel)"),
        *((f"novel:{c}", c) for c in "xyz"),
    ]
    assert result["caveats"] == ["These names are both a base class and a novel class, which count as two: b."]
    assert "The novel classes are from second." in result["notes"]
    assert repr(result).startswith("Pixels,np on first + second: 3 base classes, then 2 sessions of 2")


def test_the_base_session_is_that_of_the_first_alone_and_shares_its_network():
    plugins = "net.py:Net,shift.py:Shift,np"
    alone = run(plugins, dataset="first", base=2, ways=1, shots=2)
    both = run(plugins, dataset="first", novel_dataset="second", base=2, ways=1, sessions=1, shots=2)
    assert (alone["environment"]["trained_backbones"], both["environment"]["trained_backbones"]) == (1, 0)
    assert both["runs"][0]["sessions"][0] == alone["runs"][0]["sessions"][0]
    assert both["runs"][0]["class_names"] == ["a", "b", "b (novel)"]
    assert "These classes are in no session: c, x, y, z." in both["notes"]


def test_the_first_gives_the_protocol_and_each_its_standard_images(fscil):
    write_lists("Listed", [1, 2, 6], [12], [17])
    write_lists("Other", [3, 1], [8, 13, 18])
    result = run([Pixels, "np"], dataset=Listed, novel_dataset=Other(unused=3), root=".")
    config = result["config"]
    assert (config["base"], config["ways"], config["sessions"], config["shots"]) == (2, 1, 2, 1)
    assert config["backbones"]["Pixels"]["preprocessing"]["resize"] == 10
    assert (config["novel_dataset_options"], result["caveats"]) == ({"unused": 3}, [])

    flags = [f"{__file__}:Listed", "--novel-dataset", f"{__file__}:Other", "--root", "."]
    assert fscil("data", "export", *flags, "--out", "lists").code == 0
    assert lists_in("lists") == [["1", "2", "6"], ["novel:3"], ["novel:8"], ["4", "9", "novel:4", "novel:9"]]


@pytest.mark.parametrize(("order", "bases"), [("random", {"ab", "ac", "bc"}), ("novel", {"ab"})])
def test_a_shuffle_keeps_each_class_on_its_side(order, bases):
    settings = {"base": 2, "ways": 2, "shots": 2, "class_order": order, "seeds": range(6)}
    orders = [
        one["class_names"] for one in run([Pixels, "np"], dataset="first", novel_dataset="second", **settings)["runs"]
    ]
    assert {"".join(names[:2]) for names in orders} == bases
    assert {frozenset(names[2:]) for names in orders} == {frozenset(["b (novel)", "x", "y", "z"])}
    assert len({tuple(names[2:]) for names in orders}) > 1


def test_exported_lists_are_followed_and_others_refused(fscil):
    assert fscil("data", "export", *BOTH[1:], "--draw", "random", "--seed", 3, "--out", "lists").code == 0
    settings = {"dataset": "first", "novel_dataset": "second"}
    drawn = run([Pixels, "np"], ways=2, shots=2, draw="random", seeds=[3], **settings)
    assert run([Pixels, "np"], index_list="lists", **settings)["runs"][0]["split"] == drawn["runs"][0]["split"]
    assert fscil("data", "export", "first", "--base", 2, "--ways", 1, "--out", "own").code == 0
    with pytest.raises(FscilError, match="all others from the novel one"):
        run([Pixels, "np"], index_list="own", **settings)


def test_a_table_gives_the_novel_classes_by_its_column():
    rows = [
        f"{file.as_posix()},{file.parent.name}{file.parent.name},other" for file in sorted(Path("second").glob("*/*"))
    ]
    Path("novel.csv").write_text("\n".join(["file,kind,label", *rows]))
    result = run([Pixels, "np"], dataset="first", novel_dataset="novel.csv", label_column="kind", ways=2, shots=2)
    assert result["runs"][0]["class_names"] == ["a", "b", "c", "bb", "xx", "yy", "zz"]


def test_images_that_both_have_are_refused_or_named():
    with pytest.raises(FscilError, match="The base classes have 10 of the 10 novel images"):
        run([Pixels, "np"], dataset="first", novel_dataset="first", base=2, ways=2, sessions=1, shots=2)
    shutil.copyfile("first/train/a/000.png", "second/x/0.png")
    result = run([Pixels, "np"], dataset="first", novel_dataset="second", ways=2, shots="all")
    assert result["caveats"][0] == "The base classes have 1 of the 21 novel images: novel:x/0.png."


@pytest.mark.slow
def test_a_result_runs_again_and_its_identity_is_the_content(fscil):
    first = fscil("run", "--plugins", "net.py:Net,np", *BOTH, "--out", "out", "--json").json
    assert runs_of(fscil("run", "--config", "out/result.json", "--json").json) == runs_of(first)
    shutil.move("second", "moved")
    again = ["run", "--config", "out/result.json", "--novel-dataset", "moved"]
    assert fscil(*again, "--json").json["config"]["key"] == first["config"]["key"]
    write_digits(Path("moved"), {"z": 7}, 0, 1)
    assert fscil(*again, "--json").json["config"]["data_digest"] != first["config"]["data_digest"]
    assert fscil(*again, "--out", "out").refused("it has novel_dataset=second")


@pytest.mark.slow
def test_a_checkpoint_of_the_first_serves_every_order_of_the_second():
    settings = {"dataset": "first", "base": 2, "ways": 1, "shots": 2}
    trained = run("resnet20,ce,np", options={"resnet20.size": 8, "ce.epochs": 1}, export_weights="net.pth", **settings)
    options = {"resnet20.size": 8, "checkpoint.file": "net.pth"}
    settings |= {"novel_dataset": "second", "class_order": "novel", "seeds": [1, 2]}
    loaded = run("resnet20,checkpoint,np", options=options, **settings)
    assert [one["sessions"][0] for one in loaded["runs"]] == [trained["runs"][0]["sessions"][0]] * 2


def test_one_features_file_holds_both(fscil):
    branch = "net.py:Net,shift.py:Shift"
    assert fscil("features", "--plugins", branch, *BOTH, "--out", "both.safetensors").code == 0
    on_images = fscil("run", "--plugins", f"{branch},np", *BOTH, "--json").json
    on_file = run("np", dataset="both.safetensors", ways=2, shots=2)
    for key in ("split", "class_names", "sessions"):
        assert on_file["runs"][0][key] == on_images["runs"][0][key]
    assert (on_file["config"]["two_datasets"], on_file["caveats"]) == (True, on_images["caveats"])
    with pytest.raises(FscilError, match="has the classes of two data sets already"):
        run("np", dataset="both.safetensors", novel_dataset="both.safetensors", ways=2)


def test_two_features_files_must_be_of_the_same_network(fscil):
    def write(name, dataset, *flags, plugins="net.py:Net"):
        assert fscil("features", "--plugins", plugins, "--dataset", dataset, *flags, "--out", name).code == 0
        return name

    def on_files(first, second):
        return fscil("run", "--plugins", "np", "--dataset", first, "--novel-dataset", second, *BOTH[4:], "--json")

    first, second = write("1.safetensors", "first"), write("2.safetensors", "second")
    on_images = fscil("run", "--plugins", "net.py:Net,np", *BOTH, "--json").json
    assert on_files(first, second).json["runs"][0]["sessions"] == on_images["runs"][0]["sessions"]
    larger = write("3.safetensors", "second", "--set", "Net.size=16")
    assert on_files(first, larger).refused("differ in their preprocessing")
    trained = write("4.safetensors", "first", "--base", 2, "--ways", 1, plugins="net.py:Net,shift.py:Shift")
    assert on_files(trained, second).refused("4.safetensors is from a network that was trained on it")
    assert on_files(first, "second").refused("one has images and one has features")
    assert on_files(first, write_features(Path("5.safetensors"))).refused("have 6 and 64 dimensions")


PUBLISHED = """
[run]
plugins = "np"
dataset = "a.safetensors"
base = 6
ways = 2
sessions = 2
[axes]
novel_dataset = ["none", "b.safetensors"]
[published.a]
Theirs = { last = 50 }
"""


def test_a_grid_gives_such_a_run_its_own_section_without_published_rows(fscil, lab, monkeypatch):
    write_features(Path("a.safetensors"))
    write_features(Path("b.safetensors"), train_features=torch.sqrt, test_features=torch.sqrt)
    lab.write("grid.toml", PUBLISHED)
    monkeypatch.chdir(lab.folder.parent)
    shown = " ".join(fscil("grid", "lab/grid.toml", "--out", "out").out.split())
    assert "a + b: These published rows are for one data set, and are left out: Theirs." in shown
    assert "Nothing shows that the features of a.safetensors and b.safetensors are from the same backbones." in shown
    rows = read_csv(Path("out/sessions.csv"))
    assert sorted((row["data"].partition(":")[0], row["method"]) for row in rows) == [
        ("a.safetensors", "Theirs (published)"),
        ("a.safetensors", "np"),
        ("a.safetensors + b.safetensors", "np"),
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "give --ways, or --protocol"),
        ({"base": 4, "ways": 2}, "The first data set offers 3 classes, too few for 4 base classes"),
        ({"ways": 2, "sessions": 3}, "3 sessions of 2 need 6 classes, and the novel data set offers 4"),
        ({"ways": 3}, "left over: z"),
    ],
)
def test_impossible_divisions_are_named(settings, message):
    with pytest.raises(FscilError, match=message):
        run([Pixels, "np"], dataset="first", novel_dataset="second", shots=2, **settings)
