import collections
import csv
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest
import torch

from fscil_builtin.datasets import _download, cub200, dcc
from fscil_plugins import FscilError, run
from fscil_plugins._data.protocol import make_plan
from fscil_plugins._data.source import Source, benchmark_of
from fscil_plugins._settings import Settings
from helpers import digit_images, write_features


def plan_of(name, root, **settings):
    settings = Settings(dataset=name, root=root, **settings)
    source = Source.open(settings)
    plan = make_plan(source.data, benchmark_of(settings), source.lists(settings), settings, 0)
    return source.data, plan, [len(rows) for rows in plan.train]


def lines(path):
    return sorted(path.read_text().split())


def test_digits_is_the_default_and_needs_no_files(fscil):
    result = fscil("run", "--plugins", "resnet18,np", "--set", "resnet18.size=32", "--json").json
    assert [session["classes"] for session in result["runs"][0]["sessions"]] == [6, 8, 10]
    assert result["summary"]["last"]["mean"] > 50


def test_flowers102_follows_its_protocol(data, tmp_path):
    (tmp_path / "flowers-102").symlink_to(data / "metadata/flowers-102")
    _, plan, sizes = plan_of("flowers102", tmp_path)
    assert (sizes, len(plan.test)) == ([1998] + [25] * 8, 2000)


def test_cub200_follows_the_standard_lists_and_names_missing_files(fscil, data, tmp_path):
    (tmp_path / "CUB_200_2011").symlink_to(data / "metadata/CUB_200_2011")
    (tmp_path / "index_list").symlink_to(data / "index_list")
    table, plan, sizes = plan_of("cub200", tmp_path)
    assert (sizes, len(plan.test)) == ([3000] + [50] * 10, 5794)
    assert sorted(table.items[row].name for row in plan.train[9]) == lines(data / "index_list/cub200/session_10.txt")
    assert plan_of("cub200", tmp_path, shots=1)[2] == [3000] + [10] * 10
    assert fscil("data", "check", "cub200", "--root", tmp_path).refused("11788 image files are missing", "Albatross")


def test_miniimagenet_follows_the_standard_lists(data, tmp_path):
    (tmp_path / "miniimagenet").mkdir()
    (tmp_path / "miniimagenet/split").symlink_to(data / "index_list/mini_imagenet")
    _, plan, sizes = plan_of("miniimagenet", tmp_path, index_list=data / "index_list/mini_imagenet")
    assert (sizes, len(plan.test)) == ([30_000] + [25] * 8, 10_000)
    assert plan.classes == sorted(plan.classes)


def write_cifar(root):
    """The official layout, with six training images and one test image a class."""
    (folder := root / "cifar-100-python").mkdir(parents=True)
    red = np.zeros((3, 32, 32), np.uint8)
    red[0] = 255
    for split, each in (("train", 6), ("test", 1)):
        content = {"data": np.tile(red.flatten(), (100 * each, 1)), "fine_labels": list(range(100)) * each}
        (folder / split).write_bytes(pickle.dumps(content, 2))
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": [f"class {n}" for n in range(100)]}, 2))
    return folder


def test_cifar100_reads_rows_and_downloads_its_lists(tmp_path, server, monkeypatch):
    write_cifar(tmp_path / "root")
    monkeypatch.setattr(_download, "LISTS_URL", server[1])
    with pytest.raises(FscilError, match=r"Could not download cifar100.*--index-list"):
        plan_of("cifar100", tmp_path / "root")
    (lists := server[0] / "cifar100").mkdir()
    sessions = [range(60), *(range(start, start + 5) for start in range(60, 100, 5))]
    for number, classes in enumerate(sessions, 1):
        (lists / f"session_{number}.txt").write_text("\n".join(str(c + 100 * k) for c in classes for k in range(1, 6)))
    table, plan, sizes = plan_of("cifar100", tmp_path / "root")
    assert sizes == [300] + [25] * 8
    assert min(plan.train[1]) == 160
    assert table.items[0].image[5, 5].tolist() == [255, 0, 0]


def test_cifar100_runs_no_code_from_its_pickles(tmp_path):
    (write_cifar(tmp_path) / "train").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(FscilError, match="no CIFAR-100 file"):
        plan_of("cifar100", tmp_path)


def test_an_archive_is_downloaded_checked_and_unpacked(fscil, data, tmp_path, server, monkeypatch):
    shutil.copytree(data / "metadata/CUB_200_2011", tmp_path / "copy", copy_function=shutil.copyfile)
    with tarfile.open(server[0] / "cub.tgz", "w:gz") as archive:
        archive.add(tmp_path / "copy", "CUB_200_2011")
    monkeypatch.setattr(cub200, "URL", f"{server[1]}/cub.tgz")
    assert fscil("data", "download", "cub200", "--root", tmp_path / "root").refused("Could not download")
    assert list((tmp_path / "root").iterdir()) == []
    monkeypatch.setattr(cub200, "MD5", None)
    cub200.Cub200().download(tmp_path / "root")
    assert len(cub200.Cub200().load(tmp_path / "root").items) == 11788


@pytest.mark.parametrize("name", ["flowers102", "cifar100", "cub200", "miniimagenet", "dcc"])
def test_a_wrong_root_says_what_is_missing_and_where_to_get_it(fscil, tmp_path, name):
    assert fscil("run", "--dataset", name, "--root", tmp_path).refused(f"not under {tmp_path}", "ROOT/")
    assert f"{name}: {name} is not under" in fscil("data", "--root", tmp_path).out


def test_dcc_mixes_its_three_parts_and_keeps_patients_apart(tmp_path):
    digit_images(0, 0, 1)[0].save(image := tmp_path / "image.png")
    folders = [f"dtd/dtd/images/t{n:02}" for n in range(47)] + [f"plantvillage/p{n:02}" for n in range(38)]
    for folder in (*folders, "chestx/images"):
        (tmp_path / folder).mkdir(parents=True)
    findings = [*dcc.FINDINGS, "Mass|Nodule", "No Finding"]
    rows = [(f"{n // 2:08}_{n % 2:03}.png", findings[n % 9], n // 2) for n in range(9 * 140)]
    for name in [f"{f}/{n}.png" for f in folders for n in range(120)] + [f"chestx/images/{row[0]}" for row in rows]:
        os.link(image, tmp_path / name)
    rows = [(name, findings[index // 140], patient) for index, (name, _, patient) in enumerate(rows)]
    with (tmp_path / "chestx/Data_Entry_2017.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Image Index", "Finding Labels", "Patient ID"), *rows])
    table, plan, sizes = plan_of("dcc", tmp_path)
    assert (sizes, len(plan.test)) == ([67 * 80] + [25] * 5, 92 * 40)
    assert collections.Counter(name.split("/")[0] for name in plan.classes[:67]) == {
        "dtd": 37,
        "plantvillage": 28,
        "chestx": 2,
    }
    assert plan.classes[67:72] == ["dtd/t37", "dtd/t38", "plantvillage/p28", "plantvillage/p29", "chestx/Effusion"]
    train, test = ({i.image.name[:8] for i in table.items if "chestx" in i.name and i.test == t} for t in (False, True))
    assert train.isdisjoint(test)
    shutil.rmtree(tmp_path / "plantvillage/p00")
    with pytest.raises(FscilError, match="plantvillage has 37 classes, not 38"):
        plan_of("dcc", tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"train_features": lambda x: x.index_fill(0, torch.tensor(7), torch.nan)},
            "NaN or infinite values in the rows 7",
        ),
        ({"test_features": lambda x: x[:, :5].clone()}, "64 dimensions in train.features and 5"),
        ({"train_labels": lambda y: y[1:].clone()}, "must be 300 whole numbers"),
        ({"test_labels": lambda y: y + 0.5}, "whole numbers"),
        ({"names": ["too", "few"]}, "10 different names"),
    ],
)
def test_faulty_features_files_are_named(tmp_path, change, message):
    with pytest.raises(FscilError, match=message):
        run("np", dataset=write_features(tmp_path / "f.safetensors", **change), base=6, ways=2)


def test_labels_may_start_at_one_and_be_floats(tmp_path, features):
    shifted = write_features(tmp_path / "f.safetensors", train_labels=lambda y: y + 1.0, test_labels=lambda y: y + 1.0)
    first, second = (run("np", dataset=file, base=6, ways=2)["summary"] for file in (features, shifted))
    assert first == second
