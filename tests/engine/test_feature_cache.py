"""Each image passes each network once."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors.torch import load_file, save_file

from fscil_builtin.backbones._checkpoint import fetch
from fscil_plugins import run
from helpers import SMALL, Pixels, copy_of, digit_images, kill_when, own_process, write_digits

IMAGES = 4 * 12 + 2 * 5 + 6 * 6


def encoded(plugins, folder, options=None, **settings):
    return run(plugins, dataset=folder, base=4, ways=2, options=options, **settings)["environment"]["encoded_images"]


@pytest.mark.network
def test_other_classifiers_make_no_backbone_pass_and_other_features_do(folder, cache, tmp_path):
    small = {"timm.size": 32}
    weights = load_file(fetch("timm/resnet18.a1_in1k"))
    save_file(weights | {"bn1.bias": weights["bn1.bias"] + 1}, other := tmp_path / "other.safetensors")
    assert encoded("timm,np", folder, small) == IMAGES
    assert encoded("timm,ncm,teen", folder, small | {"timm.weight": 3}) == 0
    for changed in ({"timm.size": 36}, {"timm.pool": "max"}, {"timm.weights": other}, {"timm.mean": "0,0,0"}):
        assert encoded("timm,np", folder, small | changed) == IMAGES
    assert encoded("timm,np", folder, small, precision="bf16") == IMAGES


def test_images_are_known_by_content_not_by_name_size_or_time(folder, cache, tmp_path):
    copy = copy_of(folder, tmp_path / "copy")
    digit_images(0, 100, 101)[0].save(file := copy / "test/digit 0/x.bmp")
    before = file.stat()
    assert [encoded([Pixels, "np"], place) for place in (folder, copy)] == [IMAGES, 1]
    digit_images(0, 101, 102)[0].save(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    assert encoded([Pixels, "np"], copy) == 1


def test_a_damaged_store_is_filled_again(folder, cache):
    encoded([Pixels, "np"], folder)
    (file,) = cache.glob("features/*.sqlite")
    file.write_bytes(file.read_bytes()[:5000])
    assert [encoded([Pixels, "np"], folder) for _ in range(2)] == [IMAGES, 0]


@pytest.mark.network
@pytest.mark.slow
def test_two_processes_share_the_work_that_a_killed_one_left(cache, tmp_path):
    images = write_digits(tmp_path / "images", {str(digit): digit for digit in range(6)}, 0, 120)
    arguments = ["run", "--plugins", "resnet18,np", "--dataset", images, "--base", 5, "--ways", 1, *SMALL, "--json"]
    kill_when(lambda: any(file.stat().st_size > 100_000 for file in cache.glob("features/*.sqlite")), *arguments)
    kept = sqlite3.connect(next(cache.glob("features/*.sqlite"))).execute("SELECT count(*) FROM features").fetchone()[0]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: own_process(*arguments).json, range(2))
    assert first["runs"] == second["runs"]
    assert kept + sum(result["environment"]["encoded_images"] for result in (first, second)) == 5 * 120 + 5 + 24
