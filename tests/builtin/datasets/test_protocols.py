"""The sessions of the data sets whose official metadata is at hand."""

import pytest

from builtin.splits import images_per_session, open_and_split
from fscil_plugins import Trainer, run


@pytest.mark.network
def test_digits_is_the_default_and_needs_no_files(fscil):
    result = fscil("run", "--plugins", "resnet18,np", "--set", "resnet18.size=32", "--json").json
    assert [session["classes"] for session in result["runs"][0]["sessions"]] == [6, 8, 10]
    assert result["summary"]["last"]["mean"] > 50


@pytest.mark.parametrize(("options", "side"), [({}, 32), ({"resnet20.size": 48}, 48)])
def test_a_network_for_small_images_trains_on_digits_at_its_own_size_and_unflipped(options, side):
    seen = []

    class Looks(Trainer):
        def train_base(self, training):
            canvases = training.images.canvases()
            seen.append((training.images.preprocessing.size, canvases.pixels.shape[1], canvases.may_flip))

    run(["resnet20", Looks(), "np"], dataset="digits", sessions=1, base_shots=5, options=options)
    assert seen == [(side, side, False)]


def test_flowers102_follows_its_protocol(data, tmp_path):
    (tmp_path / "flowers-102").symlink_to(data / "metadata/flowers-102")
    _, split = open_and_split("flowers102", tmp_path)
    assert images_per_session(split) == [1998] + [25] * 8
    assert len(split.test) == 2000


def test_miniimagenet_follows_the_standard_lists(data, tmp_path):
    lists = data / "index_list/mini_imagenet"
    (tmp_path / "miniimagenet").mkdir()
    (tmp_path / "miniimagenet/split").symlink_to(lists)
    dataset, split = open_and_split("miniimagenet", tmp_path, index_list=lists)
    assert images_per_session(split) == [30_000] + [25] * 8
    assert len(split.test) == 10_000
    assert (split.classes, dataset.class_ids) == (dataset.classes, sorted(dataset.class_ids))
    assert (dataset.classes[0], dataset.class_ids[0]) == ("house finch", "n01532829")


@pytest.fixture
def cub_root(data, tmp_path):
    """A root with CUB's metadata and lists, but without its images."""
    (tmp_path / "CUB_200_2011").symlink_to(data / "metadata/CUB_200_2011")
    (tmp_path / "index_list").symlink_to(data / "index_list")
    return tmp_path


def test_cub200_follows_the_standard_lists(cub_root):
    dataset, split = open_and_split("cub200", cub_root)
    assert images_per_session(split) == [3000] + [50] * 10
    assert len(split.test) == 5794

    listed = (cub_root / "index_list/cub200/session_10.txt").read_text().split()
    assert sorted(dataset.items[row].name for row in split.train[9]) == sorted(listed)


def test_an_order_of_cub200s_classes_may_have_their_names_or_their_folders(cub_root):
    order = cub_root / "order.txt"
    order.write_text("200.Common_Yellowthroat\nSooty Albatross\n001.Black_footed_Albatross\n")
    _, split = open_and_split("cub200", cub_root, class_order=order, base=2, ways=1)
    assert split.classes == ["Common Yellowthroat", "Sooty Albatross", "Black footed Albatross"]


def test_cub200_can_take_fewer_shots_than_its_lists_have(cub_root):
    _, split = open_and_split("cub200", cub_root, shots=1)
    assert images_per_session(split) == [3000] + [10] * 10


def test_checking_cub200_names_its_missing_images(fscil, cub_root):
    assert fscil("data", "check", "cub200", "--root", cub_root).refused("11788 image files are missing", "Albatross")


def test_flowers102_has_the_names_of_the_folders_that_hold_its_photos(data, tmp_path):
    (tmp_path / "flowers-102").symlink_to(data / "metadata/flowers-102")
    dataset, _ = open_and_split("flowers102", tmp_path)
    name_of = {item.image.name: dataset.classes[item.label] for item in dataset.items}
    photos = [photo for photo in (data / "flowers-mini").glob("*/*/*.jpg") if photo.name in name_of]
    assert len(photos) > 200
    assert [name_of[photo.name] for photo in photos] == [photo.parent.name for photo in photos]
