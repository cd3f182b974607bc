"""The backbone `hf`, on small models of many families that `transformers` makes here, and on published ones."""

import json
import shutil
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from fscil_builtin.backbones.hugging_face import HuggingFace
from fscil_plugins import FscilError, fit, load, run
from fscil_plugins._common.tensors import load_tensors, save_tensors
from helpers import PHOTO, probabilities
from internals import raw_features

PHOTOS = [PHOTO, PHOTO.rotate(90, expand=True)]
SMALL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SMALL | {"image_size": 64, "patch_size": 16}
TEXT = SMALL | {"vocab_size": 8, "bos_token_id": 1, "eos_token_id": 2}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SQUARE = {"size": {"height": 64, "width": 64}}
CROPPED = {"size": {"shortest_edge": 72}, "crop_size": {"height": 64, "width": 64}}


def class_token(model, pixels):
    return model.base_model(pixels).last_hidden_state[:, 0]


def pooler(model, pixels):
    return model.base_model(pixels).pooler_output.flatten(1)


def embedding(model, pixels):
    return model(input_ids=torch.tensor([[1, 2]]), pixel_values=pixels).image_embeds


def projection(model, pixels):
    return model(pixels).image_embeds


def vision_pooler(model, pixels):
    return model.vision_model(pixels).pooler_output


def unmasked_class_token(model, pixels):
    model.config.mask_ratio = 0.0
    return class_token(model, pixels)


def token_average(model, pixels):
    return model(pixels).last_hidden_state.mean(1)


# By the model's class: its configuration, its processor with that one's options, and the features that it should give.
FAMILIES = {
    "ViTForImageClassification": (VISION, "ViT", SQUARE, class_token),
    "ViTModel": (VISION, "ViT", SQUARE | {"image_mean": 0.4, "image_std": 0.3}, class_token),
    "ViTMAEModel": (VISION, "ViT", SQUARE, unmasked_class_token),
    "IJepaModel": (VISION, "ViT", SQUARE | {"do_normalize": False}, token_average),
    "CLIPModel": ({"vision_config": VISION, "text_config": TEXT, "projection_dim": 12}, "CLIP", CROPPED, embedding),
    "CLIPVisionModelWithProjection": (VISION | {"projection_dim": 12}, "CLIP", CROPPED, projection),
    "SiglipForImageClassification": ({"vision_config": VISION, "text_config": TEXT}, "Siglip", SQUARE, vision_pooler),
    "BeitForMaskedImageModeling": (VISION, "ViT", SQUARE, class_token),
    "SiglipModel": ({"vision_config": VISION, "text_config": TEXT}, "Siglip", SQUARE, embedding),
    "ConvNextModel": (STAGES | {"num_stages": 2}, "ConvNext", {"size": {"shortest_edge": 64}}, pooler),
    "ResNetForImageClassification": (STAGES, "ConvNext", {"size": {"shortest_edge": 384}}, pooler),
    "SwinModel": ({"embed_dim": 8, "depths": [1], "num_heads": [2], "image_size": 64}, "ViT", SQUARE, pooler),
}


def save_model(family, folder, **arguments):
    configuration, processor_name, options, _ = FAMILIES[family]
    model_class = getattr(transformers, family)
    model = model_class(model_class.config_class(**configuration)).eval()
    processor = getattr(transformers, f"{processor_name}ImageProcessor")(**options)
    model.save_pretrained(folder, **arguments)
    processor.save_pretrained(folder)
    return model, processor


def features_of(model_name, **options):
    options = {f"hf.{name}": value for name, value in ({"model": str(model_name)} | options).items()}
    model = fit({"a": PHOTOS[:1], "b": PHOTOS[1:]}, "hf,np", options=options, device="cpu", frame="centre")
    return raw_features(model, PHOTOS)


@pytest.fixture
def vit(tmp_path):
    save_model("ViTModel", tmp_path / "vit")
    return tmp_path / "vit"


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_features_of_its_own_processor_and_model(family, tmp_path):
    model, processor = save_model(family, tmp_path)
    expected = FAMILIES[family][-1](model, processor(PHOTOS, return_tensors="pt")["pixel_values"])
    assert torch.cosine_similarity(features_of(tmp_path), expected).min() > 0.9999

    weights = HuggingFace(model=str(tmp_path)).describe()
    assert (weights.dimensions, list(weights.notes)) == (expected.shape[1], [])


def test_the_pooling_and_the_size_can_be_chosen(tmp_path):
    model, processor = save_model("ViTModel", tmp_path)
    expected = token_average(model, processor(PHOTOS, return_tensors="pt")["pixel_values"])
    assert torch.cosine_similarity(features_of(tmp_path, pool="all-tokens"), expected).min() > 0.9999
    assert features_of(tmp_path, size=32).shape == (2, 16)

    save_model("SiglipModel", tmp_path)
    with pytest.raises(FscilError, match="has no class token"):
        features_of(tmp_path, pool="token")


def test_shards_and_torchs_format_give_the_same_features(vit, tmp_path):
    expected = features_of(vit)
    transformers.ViTModel.from_pretrained(vit).save_pretrained(sharded := tmp_path / "sharded", max_shard_size="10KB")
    shutil.copy(vit / "preprocessor_config.json", sharded)
    assert len(HuggingFace(model=str(sharded)).describe().more_files) > 1
    torch.testing.assert_close(features_of(sharded), expected)

    torch.save(load_file(vit / "model.safetensors"), vit / "pytorch_model.bin")
    (vit / "model.safetensors").unlink()
    torch.testing.assert_close(features_of(vit), expected)


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_an_edited_configuration_gives_no_stale_features(vit, folder):
    def encoded():
        result = run("hf,np", dataset=folder, base=4, ways=2, options={"hf.model": str(vit)})
        return result["environment"]["encoded_images"]

    assert [encoded(), encoded()] == [94, 0]
    edit_json(vit / "config.json", hidden_act="relu")
    assert encoded() == 94


def test_a_saved_model_finds_its_folder_from_elsewhere_and_after_a_move(vit, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fit(folder, "hf,np", options={"hf.model": "vit"})
    model.save(saved := tmp_path / "model.safetensors")
    monkeypatch.chdir(folder)
    expected = model.predict(PHOTOS)
    assert load(saved).predict(PHOTOS) == expected
    assert load(saved, options={"hf.weights": vit.rename(tmp_path / "moved")}).predict(PHOTOS) == expected


def test_preprocessing_that_is_guessed_or_not_followed_gets_a_note(vit):
    edit_json(vit / "preprocessor_config.json", do_rescale=False)
    assert "does more than resize" in HuggingFace(model=str(vit)).describe().notes[0]
    (vit / "preprocessor_config.json").unlink()
    weights = HuggingFace(model=str(vit)).describe()
    assert (weights.preprocessing.size, "no preprocessor_config.json" in weights.notes[0]) == (64, True)


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({key: value for key, value in weights.items() if key != "layernorm.bias"}, folder / "model.safetensors")


def ask_for_own_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit_json(folder / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (transformers.BertConfig().save_pretrained, "is no image encoder: it is a model of the type 'bert'"),
        (transformers.WhisperConfig().save_pretrained, "is no image encoder"),
        (drop_a_weight, "lacks 1 weights, such as layernorm.bias"),
        (ask_for_own_code, "Code that comes with a model is never run"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "are damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no weights"),
        (shutil.rmtree, "has no config.json"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(fscil, vit, spoil, cause):
    spoil(vit)
    assert fscil("run", "--plugins", "hf,np", "--set", f"hf.model={vit}").refused(cause)
    assert not (vit / "ran").exists()


def test_the_missing_extra_is_named(fscil, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert fscil("run", "--plugins", "hf,np").refused("pip install transformers")


@pytest.mark.network
@pytest.mark.slow
def test_a_published_model_gives_its_recorded_features(dinov2_probe):
    files, expected = dinov2_probe
    model = fit({"a": files[:4], "b": files[4:]}, "hf,np", device="cpu", frame="centre")
    assert torch.cosine_similarity(raw_features(model, files), expected).min() > 0.9999


def test_the_average_is_of_the_patches_alone(tmp_path):
    model = transformers.Dinov2WithRegistersModel(transformers.Dinov2WithRegistersConfig(**VISION)).eval()
    processor = transformers.ViTImageProcessor(**SQUARE)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    tokens = model(processor(PHOTOS, return_tensors="pt")["pixel_values"]).last_hidden_state
    assert tokens.shape[1] == 1 + 4 + 16
    assert torch.cosine_similarity(features_of(tmp_path, pool="average"), tokens[:, 5:].mean(1)).min() > 0.9999


def test_a_model_that_was_fitted_on_the_average_of_all_tokens_keeps_it(vit, folder, tmp_path, log):
    model = fit({"a": PHOTOS[:1], "b": PHOTOS[1:]}, "hf,np", options={"hf.model": vit, "hf.pool": "all-tokens"})
    model.save(file := tmp_path / "model.safetensors")
    tensors, metadata = load_tensors(file)
    description = json.loads(metadata["model"].replace("all-tokens", "average")) | {"counts": [1, 1], "base_classes": 2}
    tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith(("table.", "centroids."))}
    old_metadata = metadata | {"format": "2", "model": json.dumps(description)}
    save_tensors(file, tensors | {"centroids": model._state.learned.centroids.vectors}, old_metadata)
    log.clear()
    assert probabilities(load(file), folder / "test") == probabilities(model, folder / "test")
    assert not [line for line in log if "other features" in line]


def test_a_naflex_model_is_refused_with_the_reason(tmp_path):
    transformers.Siglip2Config(vision_config=SMALL, text_config=TEXT).save_pretrained(tmp_path)
    with pytest.raises(FscilError, match="NaFlex model, which takes each image in its own shape"):
        HuggingFace(model=str(tmp_path)).describe()
