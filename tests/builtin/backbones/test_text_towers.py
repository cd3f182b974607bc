"""The text sides of `hf` and `siglip2`."""

import shutil

import attrs
import pytest
import tokenizers
import torch
import torch.nn.functional as F
import transformers

from fscil_builtin.backbones.hugging_face import HuggingFace
from fscil_builtin.backbones.siglip2 import Siglip2
from fscil_plugins import FscilError, fit, load, run
from helpers import PHOTO, probabilities

SMALL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
TOWERS = {
    "vision_config": SMALL | {"image_size": 32, "patch_size": 16},
    "text_config": SMALL | {"vocab_size": 8, "bos_token_id": 1, "eos_token_id": 7, "max_position_embeddings": 6},
}
VOCABULARY = ["<pad>", "<unk>", "a", "photo", "roof", "tower", "lake", "<end>"]
PHOTOS = {"roof": [PHOTO], "tower": [PHOTO.rotate(90)]}


def save_model(family, folder):
    model = getattr(transformers, f"{family}Model")(getattr(transformers, f"{family}Config")(**TOWERS)).eval()
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(VOCABULARY)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 7)])
    model.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("family", "tokens"),
    [("CLIP", [[2, 1, 7], [6, 6, 6, 6, 6, 7]]), ("Siglip", [[2, 4, 7, 0, 0, 0], [6, 6, 6, 6, 6, 7]])],
)
def test_each_family_reads_a_sentence_as_it_was_trained_to(family, tokens, tmp_path):
    model = save_model(family, tmp_path)
    backbone = HuggingFace(model=tmp_path)
    found = backbone.build_text(backbone.describe(), torch.device("cpu"))(["a Roof", "lake " * 9])
    pixels = torch.zeros(1, 3, 32, 32)
    expected = [model(input_ids=torch.tensor([one]), pixel_values=pixels).text_embeds for one in tokens]
    torch.testing.assert_close(F.normalize(found), torch.cat(expected))


def test_other_pooling_or_a_folder_without_a_tokenizer_has_no_text_side(tmp_path):
    save_model("CLIP", tmp_path)
    with pytest.raises(FscilError, match="needs a backbone with a text side"):
        fit(PHOTOS, "hf,zeroshot", options={"hf.model": tmp_path, "hf.pool": "average"})
    (tmp_path / "tokenizer_config.json").unlink()
    with pytest.raises(FscilError, match="needs a backbone with a text side"):
        fit(PHOTOS, "hf,zeroshot", options={"hf.model": tmp_path})


def test_a_bundle_takes_a_new_name_without_the_models_folder(tmp_path, monkeypatch):
    save_model("Siglip", folder := tmp_path / "siglip")
    model = fit(PHOTOS, "hf,zeroshot", options={"hf.model": folder})
    model.export_bundle(file := tmp_path / "bundle.safetensors")
    model.add_name("lake")
    expected = probabilities(model, [PHOTO])

    shutil.rmtree(folder)
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "other cache"))
    load(file).save(file)
    bundled = load(file)
    bundled.add_name("lake")
    assert probabilities(bundled, [PHOTO]) == [pytest.approx(expected[0], abs=1e-5)]


@pytest.mark.network
@pytest.mark.slow
def test_siglip2_is_described_as_its_own_files_describe_it():
    from_its_files = HuggingFace(model="google/siglip2-base-patch16-224").describe()
    assert not from_its_files.notes
    assert Siglip2().describe() == attrs.evolve(from_its_files, notes=())


@pytest.mark.network
@pytest.mark.slow
def test_siglip2_names_real_flowers_that_it_has_no_photo_of(data):
    options = {"siglip2.templates": ["a photo of a {}, a type of flower."]}
    sizes = {"base": 4, "ways": 4, "sessions": 1, "base_shots": 1, "shots": 0}
    result = run("siglip2,zeroshot", dataset=data / "flowers-mini", options=options, **sizes)
    assert result["summary"]["last"]["mean"] > 80
