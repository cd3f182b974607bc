"""The standard lists are used only if they are whole."""

import pytest

from fscil_builtin.datasets import _standard_lists
from fscil_builtin.datasets._standard_lists import fetch_index_lists
from fscil_plugins import FscilError
from helpers import copy_of


@pytest.fixture
def served(server, monkeypatch):
    folder, address = server
    monkeypatch.setattr(_standard_lists, "LISTS_URL", address)
    return folder


def cut_at_a_line_end(file):
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:20_000]))


def test_a_download_that_is_not_the_standard_list_is_not_kept(served, tmp_path):
    (served / "cifar100").mkdir()
    for number in range(1, 10):
        (served / f"cifar100/session_{number}.txt").write_text("1\n2\n")
    with pytest.raises(FscilError, match=r"Could not download cifar100: session_1.txt is cut off.*--index-list"):
        fetch_index_lists(tmp_path, "cifar100")
    assert not (tmp_path / "index_list/cifar100").exists()


@pytest.mark.parametrize("name", ["cifar100", "cub200", "mini_imagenet"])
def test_the_real_lists_download_also_after_a_killed_download(data, served, tmp_path, name):
    copy_of(data / "index_list" / name, served / name)
    (tmp_path / f"index_list/.{name}.partial/{name}").mkdir(parents=True)
    folder = fetch_index_lists(tmp_path, name)
    assert (folder / "session_9.txt").read_bytes() == (served / name / "session_9.txt").read_bytes()
    assert not list(folder.parent.glob(".*.partial"))


def test_a_kept_list_may_have_other_line_ends_but_may_not_be_cut_off(data, tmp_path, log):
    file = copy_of(data / "index_list/mini_imagenet", tmp_path / "index_list/mini_imagenet") / "session_1.txt"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    fetch_index_lists(tmp_path, "mini_imagenet")
    assert log == []
    cut_at_a_line_end(file)
    with pytest.raises(FscilError, match=r"session_1\.txt is missing, cut off or changed"):
        fetch_index_lists(tmp_path, "mini_imagenet")
