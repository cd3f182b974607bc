import os
import pickle

import numpy as np
import pytest

from builtin.splits import images_per_session, open_and_split
from fscil_plugins import FscilError
from fscil_plugins._benchmark.datasets import dataset_member, index_lists_of, load_installed
from fscil_plugins._common.settings import Settings


@pytest.fixture
def root(tmp_path):
    """The official layout, with six training images and one test image per class. All images are red."""
    folder = tmp_path / "root/cifar-100-python"
    folder.mkdir(parents=True)
    red = np.zeros((3, 32, 32), np.uint8)
    red[0] = 255
    for file, images_per_class in (("train", 6), ("test", 1)):
        labels = list(range(100)) * images_per_class
        content = {"data": np.tile(red.flatten(), (len(labels), 1)), "fine_labels": labels}
        (folder / file).write_bytes(pickle.dumps(content, protocol=2))
    names = [f"class {label}" for label in range(100)]
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": names}, protocol=2))
    return folder.parent


def write_lists(folder):
    """List every training image except for the first one of each class."""
    sessions = [range(60)] + [range(first, first + 5) for first in range(60, 100, 5)]
    for number, labels in enumerate(sessions, start=1):
        rows = [row for label in labels for row in range(100 + label, 600, 100)]
        (folder / f"session_{number}.txt").write_text("\n".join(map(str, rows)))


def test_cifar100_follows_lists_of_the_users_own_and_says_that_they_are_not_standard(root):
    (root / "index_list/cifar100").mkdir(parents=True)
    write_lists(root / "index_list/cifar100")
    _, split = open_and_split("cifar100", root)
    assert images_per_session(split) == [300] + [25] * 8
    assert min(split.train[1]) == 160
    data = load_installed(member := dataset_member("cifar100", {}), root, may_download=False)
    for settings in (Settings(root=root), Settings(index_list=root / "index_list/cifar100")):
        assert "not the standard ones" in index_lists_of(settings, member, data).notes[0]


def test_cifar100_reads_each_row_as_three_colour_planes(root):
    dataset, _ = open_and_split("cifar100", root, draw="random")  # Random shots need no lists.
    assert dataset.items[0].image[5, 5].tolist() == [255, 0, 0]


def test_cifar100_runs_no_code_from_its_pickles(root):
    (root / "cifar-100-python/train").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(FscilError, match="not a CIFAR-100 file"):
        open_and_split("cifar100", root)
