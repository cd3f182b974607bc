import tarfile

import pytest

from fscil_builtin.datasets import cub200
from helpers import copy_of


@pytest.fixture
def served_archive(data, tmp_path, server, monkeypatch):
    """Serve CUB's metadata in place of its archive. The checksum is therefore wrong."""
    served, address = server
    with tarfile.open(served / "cub.tgz", "w:gz") as archive:
        archive.add(copy_of(data / "metadata/CUB_200_2011", tmp_path / "copy"), "CUB_200_2011")
    monkeypatch.setattr(cub200, "URL", f"{address}/cub.tgz")


@pytest.mark.usefixtures("served_archive")
def test_an_archive_with_a_wrong_checksum_is_refused_and_leaves_nothing_behind(fscil, tmp_path):
    assert fscil("data", "download", "cub200", "--root", tmp_path / "root").refused("Could not download")
    assert [path.name for path in (tmp_path / "root").iterdir() if path.suffix != ".lock"] == []


@pytest.mark.usefixtures("served_archive")
def test_an_archive_is_downloaded_and_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(cub200, "MD5", None)
    cub200.Cub200().download(tmp_path / "root")
    assert len(cub200.Cub200().load(tmp_path / "root").items) == 11788


@pytest.mark.parametrize(
    "name", ["flowers102", "cifar100", "cub200", "miniimagenet", "dcc", "imagenet-r", "cars", "aircraft"]
)
def test_a_wrong_root_says_what_is_missing_and_where_to_get_it(fscil, tmp_path, name):
    assert fscil("run", "--dataset", name, "--root", tmp_path).refused(f"not under {tmp_path}", "ROOT/")
    assert f"{name}: {name} is not under" in fscil("data", "--root", tmp_path).out
