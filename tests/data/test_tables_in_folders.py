"""A folder's own table is followed or named, and a table stands wherever a folder does."""

import json

import pytest

from fscil_plugins import FscilError, fit, load, run
from helpers import Pixels, copy_of, runs_of, write_digits

PIXELS = [Pixels, "np"]
SESSIONS = {"base": 4, "ways": 2}


def rows_of(folder):
    """The part, the class and the path of each photo, in no useful order."""
    paths = sorted((file.relative_to(folder) for file in folder.rglob("*.png")), key=lambda path: path.name)[::-1]
    return [(*path.parts[:2], path.as_posix()) for path in paths]


def flattened(folder, target):
    """Return a copy that has no class folders, with a table in each part."""
    for part, name, path in rows_of(folder):
        (target / part).mkdir(parents=True, exist_ok=True)
        file_name = path.split("/", 1)[1].replace("/", "-")
        (target / part / file_name).write_bytes((folder / path).read_bytes())
        with (target / part / "metadata.jsonl").open("a") as table:
            print(json.dumps({"file_name": file_name, "digit": name}), file=table)
    return target


@pytest.fixture
def table(folder, tmp_path):
    """A table that lies apart from its photos, and has two columns that may be the labels."""
    lines = [f"{path},number,{name},{part}" for part, name, path in rows_of(folder)]
    (tmp_path / "table.csv").write_text("\n".join(["file,category,species,split", *lines]))
    return tmp_path / "table.csv"


def test_a_run_on_a_table_is_the_run_on_its_folder(folder, table, tmp_path):
    expected = run(PIXELS, dataset=folder, **SESSIONS)
    on_table = run(PIXELS, dataset=table, label_column="species", photos=folder, **SESSIONS)
    assert runs_of(on_table) == runs_of(expected) and on_table["config"]["key"] == expected["config"]["key"]
    flat = run(PIXELS, dataset=flattened(folder, tmp_path / "flat"), **SESSIONS)
    assert flat["config"]["data_digest"] == expected["config"]["data_digest"]
    assert flat["summary"] == expected["summary"]


@pytest.mark.network
@pytest.mark.slow
def test_each_command_takes_a_table_with_its_flags(fscil, folder, table, tmp_path, cache):
    flags, model = ["--label-column", "species", "--photos", folder], tmp_path / "model"
    plugins = ["--plugins", "resnet18,np", "--set", "resnet18.size=16"]
    assert fscil("fit", table, "--model", model, *plugins).refused("'category'", "'species'", "--label-column")
    assert fscil("fit", table, "--model", model, *plugins, *flags[:2]).refused("aren't under", "--photos")
    fit(folder, "resnet18,np", options={"resnet18.size": 16}).save(model)
    counts = load(model).counts
    assert fscil("evaluate", model, table, *flags, "--json").json["accuracy"] == load(model).evaluate(folder).accuracy
    for command in (["add", "--extend"], ["sync", *plugins]):
        fscil("classes", model, "remove", "digit 5")
        assert fscil(command[0], model, table, *command[1:], *flags).code == 0 and load(model).counts == counts
    assert fscil("run", "--dataset", table, *flags, *plugins, "--base", 4, "--ways", 2).code == 0
    assert fscil("run", "--dataset", folder, *flags, *plugins).refused("are for a label table")
    assert fscil("run", "--dataset", "digits", *flags, *plugins).refused("are for a label table")


def test_a_flat_folder_follows_its_table_and_names_what_that_lacks(folder, tmp_path, log):
    flat = flattened(folder, tmp_path) / "train"
    (flat / "extra.png").write_bytes((flat / "digit 0-000.png").read_bytes())
    (flat / "README.txt").write_text("Photos of digits, for a class.\nSee the label of each.")
    assert fit(flat, PIXELS).counts == fit(folder, PIXELS).counts
    assert [line for line in log if "aren't in" in line and "extra.png" in line]


@pytest.mark.parametrize("place", ["", "train/"])
def test_class_folders_must_agree_with_a_table_beside_them(folder, tmp_path, place):
    copy = copy_of(folder, tmp_path / "copy")
    rows = [(path.removeprefix(place), name[-1]) for part, name, path in rows_of(copy) if part == "train"]
    (copy / place / "credits.csv").write_text("\n".join(["file,author", *(f"{path},{path[-5]}" for path, _ in rows)]))
    table = copy / place / "sorted.csv"
    table.write_text("\n".join(["file,class", "gone.png,0", *map(",".join, rows)]))
    assert fit(copy, PIXELS).classes[0] == "digit 0"

    table.write_text("\n".join(["file,class", *(f"{path},{int(digit) % 2}" for path, digit in rows)]))
    with pytest.raises(FscilError, match=r"sorted.csv lies beside class folders, and its column 'class' groups"):
        fit(copy, PIXELS)
    assert fit(copy, PIXELS, label_column="class").counts == {"0": 36, "1": 36}


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("path,label,split\na/000.png,a,train\na/001.png,a,test\nb/000.png,b,train", "split"),
        ("path,label,split\n000.png,a,test", "split"),
        ("path,label,exclude\na/000.png,a,1", "exclude"),
        ("path,label\na/000.png,b", "label"),
        ("path,breed,age\na/000.png,x,1\na/001.png,y,2\nb/000.png,x,3\nb/001.png,y,4", "breed"),
    ],
)
@pytest.mark.parametrize("place", ["", "train"])
def test_what_a_folders_table_says_is_not_passed_over(tmp_path, text, column, place):
    write_digits(tmp_path / place, {"a": 0, "b": 1}, 0, 2)
    (tmp_path / place / "labels.csv").write_text(text)
    with pytest.raises(FscilError, match=f"lies beside class folders, and its column '{column}'"):
        fit(tmp_path, PIXELS)


def test_a_table_without_parts_has_those_of_its_folders(folder, tmp_path):
    copy = copy_of(folder, tmp_path / "copy")
    (copy / "all.csv").write_text("\n".join(["file,label", *(f"{path},{name}" for _, name, path in rows_of(copy))]))
    assert fit(copy, PIXELS, label_column="label").counts == fit(folder, PIXELS).counts


def test_a_contests_folder_follows_its_table(tmp_path):
    write_digits(tmp_path, {"train": 0}, 0, 2)
    write_digits(tmp_path, {"test": 1}, 2, 4)
    (tmp_path / "scripts").mkdir()
    (tmp_path / "labels.csv").write_text("id,breed\n000,a\n001,b")
    assert fit(tmp_path, PIXELS).counts == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["Owl", "owl"], r"'Owl' \(a folder in .*\) and 'owl'"),
        (["owl", "owl "], "differ only in case or spaces"),
        (["owl", "NULL"], "'NULL' .* may stand for a missing label"),
    ],
)
def test_mistaken_names_are_refused_unless_they_are_kept(tmp_path, names, message):
    write_digits(tmp_path / "all", {name: digit for digit, name in enumerate(names)}, 0, 2)
    with pytest.raises(FscilError, match=message):
        fit(tmp_path / "all", PIXELS)
    model = fit(tmp_path / "all", PIXELS, keep_names=True)
    model.sync(tmp_path / "all")
    assert model.classes == sorted(names)


def test_a_mistaken_name_is_refused_with_its_line_and_beside_the_models_own(tmp_path):
    model = fit(write_digits(tmp_path / "known", {"a": 0, "b": 1}, 0, 2), PIXELS)
    write_digits(tmp_path, {"new": 2}, 0, 2)
    for label, message in [("?", r"'\?' \(line 3 of"), ("A", r"'a' \(in the model\) and 'A' \(line 3 of")]:
        (tmp_path / "t.csv").write_text(f"path,label\nnew/000.png,c\nnew/001.png,{label}")
        with pytest.raises(FscilError, match=message):
            model.add(tmp_path / "t.csv")
    model.add(tmp_path / "t.csv", keep_names=True)
    assert model.classes == ["a", "b", "A", "c"]
