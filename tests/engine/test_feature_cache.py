"""Each image passes each network once."""

import os
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from filelock import FileLock, Timeout
from safetensors.torch import load_file, save_file

from fscil_builtin.backbones._weights_files import locate
from fscil_plugins import fit, learned, run
from fscil_plugins._common.cache import CacheEntry
from fscil_plugins._data.python_inputs import read_images
from fscil_plugins._engine.encoding.feature_store import FeatureStore
from fscil_plugins._engine.hardware import Hardware
from helpers import SMALL, Pixels, copy_of, digit_images, kill_when, own_process, runs_of, write_digits
from internals import engine_of
from lab import FILES, work_of

IMAGES = 4 * 12 + 2 * 5 + 6 * 6


def encoded(plugins, folder, options=None, **settings):
    return run(plugins, dataset=folder, base=4, ways=2, options=options, **settings)["environment"]["encoded_images"]


@pytest.mark.network
def test_other_classifiers_make_no_backbone_pass_and_other_features_do(folder, cache, tmp_path):
    small = {"timm.size": 32}
    weights = load_file(locate(None, "timm/resnet18.a1_in1k").path)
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


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:5000],
        lambda content: content.replace(b"image TEXT", b"imagf TEXT"),
        lambda content: content.replace(b"CREATE TABLE", b"CREATE T\xffBLE"),
    ],
    ids=["cut off", "another column", "no text"],
)
def test_a_damaged_store_is_filled_again(folder, cache, damage):
    encoded([Pixels, "np"], folder)
    (file,) = cache.glob("features/*.sqlite")
    file.write_bytes(damage(file.read_bytes()))
    assert [encoded([Pixels, "np"], folder) for _ in range(2)] == [IMAGES, 0]


def has_committed_features(cache):
    """A store grows before its transaction ends, and has a journal until then. So the size must be read first."""
    has_grown = any(file.stat().st_size > 100_000 for file in cache.glob("features/*.sqlite"))
    return has_grown and not any(cache.glob("features/*.sqlite-journal"))


@pytest.mark.network
@pytest.mark.slow
def test_two_processes_share_the_work_that_a_killed_one_left(cache, tmp_path):
    images = write_digits(tmp_path / "images", {str(digit): digit for digit in range(6)}, 0, 120)
    arguments = ["run", "--plugins", "resnet18,np", "--dataset", images, "--base", 5, "--ways", 1, *SMALL, "--json"]
    kill_when(lambda: has_committed_features(cache), *arguments)
    kept = sqlite3.connect(next(cache.glob("features/*.sqlite"))).execute("SELECT count(*) FROM features").fetchone()[0]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: own_process(*arguments).json, range(2))
    assert runs_of(first) == runs_of(second)
    encoded_later = sum(result["environment"]["encoded_images"] for result in (first, second))
    assert (kept - 1) + encoded_later == 5 * 120 + 5 + 24  # One row is the probe's.


def test_a_job_that_waits_gets_the_next_turn_to_encode(cache):
    store = FeatureStore(CacheEntry("features", "key"))
    turns = []

    def take_turn(job):
        with store.turn_to_encode():
            turns.append(job)

    def someone_waits():
        try:
            with FileLock(cache / "features/key.waiting.lock", timeout=0):
                return False
        except Timeout:
            return True

    with ThreadPoolExecutor(1) as pool:
        with store.turn_to_encode():
            pool.submit(take_turn, "short")
            for _ in range(100):
                if not someone_waits():
                    time.sleep(0.1)
        take_turn("long")
    assert turns == ["short", "long"]


def test_zeroed_features_are_encoded_again(folder, cache):
    encoded([Pixels, "np"], folder)
    with sqlite3.connect(next(cache.glob("features/*.sqlite"))) as connection:
        connection.execute("UPDATE features SET vector = zeroblob(length(vector)) WHERE rowid <= 3")
    assert [encoded([Pixels, "np"], folder) for _ in range(2)] == [3, 0]


def test_a_damaged_network_is_trained_again(lab, cache):
    plugins = lab.plugins("net.py:Net", "shift.py:Shift", "np")
    first = run(plugins, **lab.settings)
    (file,) = cache.glob("trained/*.safetensors")
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    assert runs_of(run(plugins, **lab.settings)) == runs_of(first)


def test_each_device_has_its_own_features(folder, cache):
    engine = engine_of(fit(folder, [Pixels, "np"], device="cpu"))
    on_cuda = engine.fresh_copy(Hardware(torch.device("cuda"), "fp32"))
    images = list(read_images(folder / "train"))
    assert [one.encoders[0].count_cached(images) for one in (engine, on_cuda)] == [len(images), 0]


class RandomFromNumpy(Pixels):
    def build(self, weights, size):
        layer = torch.nn.Linear(192, 192)
        layer.weight.data += torch.tensor(np.random.randn(192, 192) * random.random())
        return torch.nn.Sequential(torch.nn.Flatten(), layer)


class RandomOnFirstUse(Pixels):
    projection: torch.Tensor = learned()

    def encode(self, network, images):
        if self.projection is None:
            self.projection = torch.randn(192, 192)
        return network(images) @ self.projection


@pytest.mark.parametrize("backbone", [RandomFromNumpy, RandomOnFirstUse])
def test_a_frozen_random_layer_is_the_same_for_every_seed(backbone, folder, cache):
    settings = {"dataset": folder, "base": 4, "ways": 2, "draw": "random"}
    run([backbone, "np"], seeds=0, **settings)
    warm = run([backbone, "np"], seeds=1, **settings)
    assert 0 < warm["environment"]["encoded_images"] < IMAGES
    empty = run([backbone, "np"], seeds=1, fresh=True, **settings)
    assert warm["runs"][0]["confusion"] == empty["runs"][0]["confusion"]


class Unseeded(Pixels):
    def build(self, weights, size):
        layer = torch.nn.Linear(192, 192)
        layer.weight.data += torch.tensor(np.random.default_rng().normal(size=(192, 192)))
        return torch.nn.Sequential(torch.nn.Flatten(), layer)


def test_the_features_of_two_networks_are_never_mixed(folder, cache, log):
    def encoded_with(seed):
        return encoded([Unseeded, "np"], folder, draw="random", seeds=seed)

    assert [encoded_with(0), encoded_with(1), encoded_with(1), encoded_with(0)] == [IMAGES, IMAGES, 0, IMAGES]
    assert sum("'Unseeded' gives other features" in line for line in log) == 2


def test_fresh_does_all_the_work_once_and_replaces_what_was_cached(lab, monkeypatch):
    lab.write("shift.py", "import os" + FILES["shift.py"].replace("STRETCH *", "int(os.environ['UNSEEN']) *"))
    plugins = lab.plugins("net.py:Net", "shift.py:Shift", "np")
    monkeypatch.setenv("UNSEEN", "1")
    old = run(plugins, **lab.settings)
    monkeypatch.setenv("UNSEEN", "2")
    fresh = run(plugins, fresh=True, **lab.settings)
    later = run(plugins, **lab.settings)
    assert [work_of(fresh), work_of(later)] == [(1, True), (0, False)]
    assert runs_of(old) != runs_of(fresh) == runs_of(later)

    frozen = [run([Pixels, "np"], fresh=True, seeds=[0, 1], **lab.settings) for _ in range(2)]
    assert [result["environment"]["encoded_images"] for result in frozen] == [3 * 4 + 2 + 4 * 4] * 2


def test_the_umask_decides_who_shares_the_cache(folder, cache):
    before = os.umask(0o002)
    try:
        encoded([Pixels, "np"], folder)
    finally:
        os.umask(before)
    assert {file.stat().st_mode & 0o777 for file in (cache / "features").iterdir()} == {0o664}


def test_a_cache_that_cannot_be_written_is_read_and_kept(folder, cache, monkeypatch):
    """The superuser may write anywhere, so the faults that another user would meet are brought about here."""
    encoded([Pixels, "np"], folder, shots=1)
    (store,) = (cache / "features").glob("*.sqlite")
    before = store.read_bytes()
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path: connect(f"{path.as_uri()}?mode=ro", uri=True))
    monkeypatch.setattr(Path, "touch", Mock(side_effect=PermissionError))
    assert [encoded([Pixels, "np"], folder, shots=shots) for shots in (1, 5)] == [0, 2 * 4]
    assert store.read_bytes() == before
