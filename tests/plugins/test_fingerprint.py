"""What options add to a plugin's fingerprint."""

import os
from collections.abc import Callable
from pathlib import Path

import pytest
import torch

from fscil_plugins import Method, option
from fscil_plugins._plugins.discovery import find_plugin
from fscil_plugins._plugins.member import Member
from helpers import Nearest


class Reads(Nearest):
    file: Path | None = option(None, "A file or a folder.")
    files: tuple[Path, ...] = option((), "Several files.")
    name: str = option("none", "A file's name, as text.")
    log: Path | None = option(None, "A file to write.", output=True)
    stages: dict[str, int] | None = option(None, "Some steps, in order.")
    activation: Callable = option(torch.relu, "A function.")


class Contrastive(Method, Nearest):
    temperature: float = 0.1

    def train_base(self, training):
        self.means = training.labels / self.temperature


def member(plugin, **options):
    return Member("alias", find_plugin(plugin), options)


@pytest.mark.parametrize(
    ("name", "value", "counts"),
    [
        ("file", "folder/a.txt", True),
        ("file", "folder", True),
        ("file", "links", True),
        ("files", "absent.txt,folder/a.txt", True),
        ("name", "folder/a.txt", True),
        ("log", "folder/a.txt", False),
    ],
)
def test_the_content_of_input_files_counts(name, value, counts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    Path("links").mkdir()
    Path("links/inner").symlink_to("../folder")
    Path("links/loop").symlink_to(".")
    keys = []
    for text in ("one", "two", "one"):
        Path("folder/a.txt").write_text(text)
        keys.append(member(Reads, **{name: value}).learning_key)
    assert keys[0] == keys[2]
    assert (keys[0] != keys[1]) == counts


def test_the_order_of_a_dict_counts():
    assert member(Reads, stages={"a": 1, "b": 2}).recipe != member(Reads, stages={"b": 2, "a": 1}).recipe


def test_a_python_object_shares_no_work_unless_it_is_the_default():
    assert member(Reads).recipe == member(Reads).recipe
    assert member(Reads, activation=lambda x: x).recipe != member(Reads, activation=lambda x: -x).recipe


def test_a_temperature_counts_for_learning_only_where_the_code_reads_it():
    assert member("ncm", temperature=1).learning_key == member("ncm", temperature=2).learning_key
    assert member("cec", temperature=1).recipe == member("cec", temperature=2).recipe
    assert member(Contrastive, temperature=1).learning_key != member(Contrastive, temperature=2).learning_key
    assert member(Contrastive, temperature=1).recipe != member(Contrastive, temperature=2).recipe


def test_a_file_counts_by_its_content_and_not_by_its_place(tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text("the same")
    assert member(Reads, file=tmp_path / "a.txt").recipe == member(Reads, file=tmp_path / "b.txt").recipe


def test_a_plugin_declares_what_else_it_depends_on(tmp_path, monkeypatch):
    class Declaring(Nearest):
        def depends_on(self):
            return [os.environ["MODE"], Path("table.txt")]

    monkeypatch.chdir(tmp_path)
    keys = []
    for mode, table in ("a1", "b1", "a2", "a1"):
        monkeypatch.setenv("MODE", mode)
        Path("table.txt").write_text(table)
        keys.append(member(Declaring).learning_key)
    assert len(set(keys)) == 3 and keys[0] == keys[3]
