import pytest

from fscil_plugins import Trainer, run
from helpers import Pixels, copy_of, runs_of


@pytest.mark.parametrize(("parts", "left"), [([], True), (["trained"], False)])
def test_clearing_spares_trained_backbones_unless_they_are_named(fscil, cache, parts, left):
    (cache / "trained").mkdir(parents=True)
    (cache / "trained/network").write_bytes(b"12345")
    assert fscil("cache", "--json").json["bytes"]["trained"] == 5
    assert fscil("cache", "clear", *parts).code == 0
    assert (cache / "trained/network").exists() == left
    assert fscil("cache", "clear", "..").refused("no part")


def test_clearing_in_the_middle_of_a_job_kills_nothing(fscil, lab, cache):
    said = []

    def clear():
        said.append(fscil("cache", "clear", "features", "graphs", "trained", "data").out)

    class Clears(Trainer):
        def train_base(self, training):
            training.checkpoints.save("progress", {"labels": training.labels})
            clear()
            assert training.checkpoints.load("progress")

        def encode(self, network, images):
            clear()
            return network(images)

    settings = lab.settings | {"dataset": copy_of(lab.folder / "data", cache / "data/mine")}
    result = run([Pixels, Clears, "np"], **settings)
    assert said[0].count("A running job still needs") == 2  # These are its checkpoint and its data.
    assert runs_of(result) == runs_of(run([Pixels, "np"], **settings))

    clear()
    assert set(fscil("cache", "--json").json["bytes"].values()) == {0}
