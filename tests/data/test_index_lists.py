import shutil

import pytest

from fscil_plugins import FscilError, run
from helpers import Pixels, copy_of, runs_of, write_digits


def runs(dataset, **settings):
    return runs_of(run([Pixels, "np"], dataset=dataset, **settings))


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
    images = write_digits(tmp_path / "images", {f"c{index:02}": index for index in range(10)}, 0, 8)
    write_digits(images, {f"c{index}": index - 10 for index in range(10, 13)}, 8, 16)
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
