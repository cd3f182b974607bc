"""The backbones with their published weights, and the preprocessing that goes with them."""

import pytest
import timm
import torch
from safetensors.torch import save_file

import fscil_registry as registry
from fscil_builtin.backbones._weights_files import locate
from fscil_builtin.backbones.resnet18 import ResNet18
from fscil_plugins import fit
from fscil_plugins._benchmark.job import prepare
from fscil_plugins._benchmark.shared_work import SharedWork
from fscil_plugins._common.settings import Settings
from internals import raw_features

FROM_TIMM = ["resnet18", "resnet50", "resnet50-tv", "dino-s8", "dino-s16", "deit-s", "swin-t", "vit-b16"]


def test_the_list_of_backbones_with_timms_weights_is_complete():
    built_in = [entry for entry in registry.entries(["backbone"]) if entry.package == "fscil-plugins"]
    from_timm = [entry.name for entry in built_in if getattr(entry.load(), "location", "").startswith("timm/")]
    assert sorted(from_timm) == sorted(FROM_TIMM)


@pytest.mark.parametrize("name", FROM_TIMM)
def test_a_backbone_repeats_the_preprocessing_of_timms_configuration(name):
    backbone = registry.find(name, ["backbone"]).load()
    configuration = timm.get_pretrained_cfg(backbone.location.removeprefix("timm/"))
    size = configuration.input_size[1]

    preprocessing = backbone.preprocessing
    assert preprocessing.size == size
    assert preprocessing.resize == int(size / configuration.crop_pct)
    assert preprocessing.interpolation == configuration.interpolation
    assert preprocessing.mean == configuration.mean
    assert preprocessing.std == configuration.std


@pytest.mark.network
def test_resnet18_gives_the_same_features_as_timm():
    images = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    expected = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()(images)

    backbone = ResNet18()
    network = backbone.build(backbone.describe(), 64).eval()
    torch.testing.assert_close(network(images), expected)


@pytest.mark.network
def test_dino_gives_the_same_features_as_transformers(dinov2_probe):
    files, expected = dinov2_probe
    model = fit({"a": files[:4], "b": files[4:]}, "dino,np", device="cpu", frame="centre")
    assert torch.cosine_similarity(raw_features(model, files), expected).min() > 0.998


@pytest.mark.network
@pytest.mark.slow
def test_the_main_pipeline_names_real_flowers_and_records_its_weights(fscil, data):
    arguments = ["--plugins", "dino,ln,ncm", "--dataset", data / "flowers-mini", "--base", 12, "--ways", 2]
    result = fscil("run", *arguments, "--json").json
    assert result["summary"]["session_avg"]["mean"] >= 97

    dino = result["config"]["backbones"]["dino"]
    assert dino["weights"] == "facebook/dinov2-small"
    assert dino["preprocessing"]["resize"] == 256


def prepare_two_backbones(folder, **settings):
    return prepare(Settings(plugins="resnet18,dino,np", dataset=folder, base=4, ways=2, **settings), SharedWork())


@pytest.mark.network
@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, [(224, 235), (224, 256)]),
        ({"protocol": "cub200"}, [(224, 256), (224, 256)]),
        ({"protocol": "cub200", "set": {"resnet18.size": 112}}, [(112, 128), (224, 256)]),
        ({"protocol": "digits"}, [(112, 112), (112, 112)]),
        ({"protocol": "miniimagenet"}, [(84, 92), (224, 256)]),
    ],
)
def test_preprocessing_comes_from_the_options_then_the_benchmark_then_the_weights(folder, settings, sizes):
    job = prepare_two_backbones(folder, **settings)
    assert [(branch.preprocessing.size, branch.preprocessing.resize) for branch in job.branches] == sizes


@pytest.mark.network
def test_imagenet_weights_get_a_note_only_on_a_benchmark_that_imagenet_contains(folder):
    assert prepare_two_backbones(folder).notes() == []
    assert "'resnet18' was pretrained on ImageNet" in prepare_two_backbones(folder, protocol="miniimagenet").notes()[0]


@pytest.mark.network
def test_own_weights_are_not_said_to_have_seen_imagenet_unless_they_are_a_copy(tmp_path):
    published = locate(None, "timm/resnet18.a1_in1k").path
    save_file(timm.create_model("resnet18").state_dict(), own := tmp_path / "own.safetensors")
    assert ResNet18(weights=own).describe().pretraining == ""
    assert ResNet18(weights=published).describe().pretraining == "ImageNet"
