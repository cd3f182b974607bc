"""Backbones with several trainers or with wrappers, and what a model stores of them."""

import pytest
import torch
from PIL import ImageOps
from torch import Tensor, nn

import internals
from fscil_plugins import FscilError, Trainer, Wrapper, fit, learned, load, option, run
from fscil_plugins._common.tensors import load_tensors
from helpers import THUMBNAIL, Pixels

PHOTOS = {"a": [THUMBNAIL], "b": [THUMBNAIL.rotate(90)]}


class Scaled(Pixels):
    def build(self, weights, size):
        network = nn.Sequential(nn.Flatten(), nn.Linear(192, 192, bias=False))
        nn.init.eye_(network[1].weight)
        return network


class Adds(Trainer):
    exports = ("head",)
    amount: float = option(1.0, "What it adds to the diagonal.")
    head: Tensor = learned()

    def train_base(self, training):
        training.network[1].weight.data.diagonal().add_(self.amount)
        self.head = torch.full((training.classes, 192), self.amount)


class Multiplies(Trainer):
    def train_base(self, training):
        training.network[1].weight.data.mul_(3 * training.exports["head"][0, 0])


class Squares(Wrapper):
    def wrap_encode(self, encode, images):
        return encode(images).square()


def features_of(model):
    return internals.raw_features(model, [THUMBNAIL])


def test_a_second_trainer_starts_from_the_first_and_wrappers_come_last(cache, tmp_path):
    plain = features_of(fit(PHOTOS, [Scaled, "np"]))
    for amount, factor in ((1, 6), (2, 18)):
        model = fit(PHOTOS, [Scaled, Adds(amount=amount), Multiplies, Squares, "np"])
        torch.testing.assert_close(features_of(model), (factor * plain).square())

    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", plugins=[Scaled, Adds, Multiplies, Squares])
    assert torch.equal(features_of(loaded), features_of(model))


def test_a_wrapper_costs_no_training_and_is_cached_under_its_own_key(folder, cache):
    def work(*plugins):
        environment = run([Scaled, Adds, *plugins, "np"], dataset=folder, base=4, ways=2)["environment"]
        return environment["trained_backbones"], environment["encoded_images"] > 0

    assert work() == (1, True)
    assert work("flip") == (0, True)
    assert work("flip") == (0, False)
    assert work(Multiplies) == (1, True)
    assert len(list(cache.glob("trained/*.safetensors"))) == 2


def test_a_flipped_frozen_backbone_ignores_mirroring_and_stays_calibrated(folder, cache):
    model = fit(folder, [Pixels, "flip", "ncm"])
    square = THUMBNAIL.resize((8, 8))
    image, mirrored = internals.raw_features(model, [square, ImageOps.mirror(square)])
    torch.testing.assert_close(image, mirrored)
    assert model.predict([square], reject=0.1)[0].label is None


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ("resnet20,ce,np,flip", "'flip' must come right after its backbone"),
        ("resnet20,flip,ce,np", "'ce' must come right after the backbone"),
        ("resnet20,fact,ce", "'fact' can't classify features that 'ce' changes"),
        ("resnet20,bidist,flip", "would bypass 'flip'"),
    ],
)
def test_a_branch_that_cannot_work_is_refused(plugins, message, folder):
    with pytest.raises(FscilError, match=message):
        run(plugins, dataset=folder, base=4, ways=2)


@pytest.mark.network
def test_a_model_stores_trained_and_random_weights_but_no_frozen_pretrained_ones(cache, tmp_path):
    class TunesOneLayer(Trainer):
        def prepare_network(self, network):
            network.fc = nn.Linear(512, 512, bias=False)

        def train_base(self, training):
            training.network.bn1.weight.data += 1

    model = fit(PHOTOS, ["resnet18", TunesOneLayer, "np"], options={"resnet18.size": 32})
    model.save(tmp_path / "model")
    tensors, _ = load_tensors(tmp_path / "model")
    assert {name for name in tensors if ".network." in name} == {
        "backbone0.network.bn1.weight",
        "backbone0.network.fc.weight",
    }
    assert torch.equal(features_of(load(tmp_path / "model", plugins=[TunesOneLayer])), features_of(model))
