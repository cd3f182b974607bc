"""The `timm` backbone takes the checkpoints that timm itself writes."""

import pytest
import timm
import torch
from safetensors.torch import save_file

from fscil_builtin.backbones import timm_model
from fscil_builtin.backbones.timm_model import TimmModel
from fscil_plugins import run

SLOW = pytest.mark.slow


def features_and_original(tmp_path, name, size, trained_with=None, **options):
    """Return the backbone's features of some images, the network whose checkpoint it loaded, and the images."""
    original = timm.create_model(name, **(trained_with or {})).eval()
    save_file(original.state_dict(), file := tmp_path / "weights.safetensors")
    backbone = TimmModel(model=name, weights=file, **options)
    images = torch.randn(2, 3, size, size)
    features = backbone.build(backbone.describe(), size).eval()(images)
    assert features.shape[1] == backbone.describe().dimensions
    file.unlink()
    return features, original, images


@pytest.mark.parametrize(
    "name",
    ["efficientvit_m0", *(pytest.param(name, marks=SLOW) for name in ("levit_128", "repvit_m1_0", "caformer_s18"))],
)
def test_a_classifier_of_several_layers_is_skipped(name, tmp_path):
    features, original, images = features_and_original(tmp_path, name, 224)
    original.reset_classifier(0)
    torch.testing.assert_close(features, original.eval()(images))


def test_a_vit_that_was_trained_on_its_class_token_can_average_its_patches(tmp_path):
    features, original, images = features_and_original(tmp_path, "test_vit", 160, pool="avg")
    torch.testing.assert_close(features, original.forward_features(images)[:, 1:].mean(1))


def test_a_vit_that_was_trained_on_the_average_keeps_its_norm(tmp_path):
    features, original, images = features_and_original(tmp_path, "test_vit", 160, {"global_pool": "avg"}, pool="avg")
    torch.testing.assert_close(features, original.forward_head(original.forward_features(images), pre_logits=True))


@pytest.mark.parametrize(
    ("name", "pooling"),
    [
        ("resnet18", "average"),
        ("vit_base_patch16_clip_224", "class token"),
        ("vit_base_patch16_siglip_224", "attention"),
    ],
)
def test_the_pooling_is_named(name, pooling):
    with torch.device("meta"):
        assert timm_model._pooling(timm.create_model(name, num_classes=0)) == pooling


@pytest.mark.parametrize(
    ("name", "pretraining"),
    [("vit_base_patch16_224.mae", "ImageNet"), ("convnextv2_atto.fcmae", "ImageNet"), ("resnet50_clip.openai", "")],
)
def test_the_tag_says_whether_weights_have_seen_imagenet(name, pretraining):
    assert timm_model._pretraining(timm.models.get_pretrained_cfg(name)) == pretraining


@pytest.mark.parametrize(
    ("configuration", "words"), [({"input_size": (3, 64, 48)}, "64 by 48"), ({"crop_mode": "border"}, "a border")]
)
def test_a_transform_that_cannot_be_followed_is_noted(configuration, words, folder, tmp_path, monkeypatch):
    save_file(timm.create_model("test_resnet").state_dict(), file := tmp_path / "weights.safetensors")
    monkeypatch.setattr(timm_model, "_timm_configuration", lambda _: timm.models.PretrainedCfg(**configuration))
    options = {"timm.model": "test_resnet", "timm.weights": file, "timm.size": 32}
    assert words in run("timm,np", dataset=folder, base=4, ways=2, options=options)["notes"][0]
