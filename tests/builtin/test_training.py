import pytest
import torch
import torch.nn.functional as F

import fscil_registry as registry
from fscil_builtin.trainers import _augment, _loop
from fscil_builtin.trainers.ce import CrossEntropy
from fscil_plugins import Canvases, FscilError, fit, run
from fscil_plugins._images import batches
from fscil_plugins._job import composition_of
from fscil_plugins._settings import Settings
from fscil_plugins._tensors import load_tensors
from helpers import digit_images, kill_when

DIGITS = tuple({str(digit): digit_images(digit, *span) for digit in range(6)} for span in ((0, 40), (40, 60)))


def trained(name, heads="", dataset=DIGITS, options=None, **settings):
    quick = registry.find(name, ["trainer"]).load().quick_options
    own = {f"{name}.{key}": value for key, value in {**quick, "epochs": 2, "batch_size": 32}.items()}
    options = {"resnet20.size": 12} | own | (options or {})
    return run(f"resnet20,{name},{heads}", dataset=dataset, base=4, ways=1, options=options, **settings)


@pytest.mark.parametrize("name", ["ce", "cosine", "alice", "cec", "fact", "savc", "bidist"])
def test_each_trainer_learns_real_digits(name, log, cache):
    heads = "np" if name in ("ce", "cosine", "alice") else ""
    options = {f"{name}.epochs": 6, f"{name}.lr": 0.02, f"{name}.auto_augment": False}
    result = trained(name, heads, options=options)["runs"][0]
    losses = [float(line.split("loss ")[1].split(",")[0]) for line in log if line.startswith("Epoch")]
    assert losses[5] < losses[1 if name == "savc" else 0]  # SAVC's loss rises while its queue fills.
    assert result["sessions"][0]["accuracy"] > 50  # Chance is 25.
    assert result["stored_images"] == (6 if name == "bidist" else 0)


@pytest.mark.parametrize("name", ["ce", "alice", "cec", "fact", "savc"])
def test_training_and_encoding_run_in_bf16(name, folder, cache):
    result = trained(name, "np", folder, {f"{name}.epochs": 1, "resnet20.size": 8}, base_shots=3, precision="bf16")
    assert result["config"]["precision"] == "bf16"
    assert result["environment"]["trained_backbones"] == 1


def test_one_recipe_trains_once_for_the_first_papers_whole_study(cache):
    updates = {"M1": "none", "M2": "current", "M5": "backbone"}
    first = trained("ce", "np")
    options = {f"{alias}.update": update for alias, update in updates.items()} | {"P.base": "trained", "M5.steps": 5}
    second = trained("ce", "M1=sgd,M2=sgd,M5=sgd,P=proto,np", options=options)
    assert [result["environment"]["trained_backbones"] for result in (first, second)] == [1, 0]
    assert second["environment"]["encoded_images"] == 0
    seen = second["runs"][0]["diagnostics"]
    assert seen["np"] == first["runs"][0]["diagnostics"]["np"]
    head = load_tensors(next(cache.glob("trained/*.safetensors")))[0]["trainer.head"]
    for alias in ("M1", "M2", "P"):
        assert seen[alias][-1]["weight_norms"][:4] == pytest.approx(head.norm(dim=1).tolist(), abs=1e-4)
    assert seen["M2"][-1]["mean_logits"][0][:4] == pytest.approx(seen["M2"][0]["mean_logits"][0], abs=1e-3)
    assert seen["M5"][-1]["mean_logits"][0][:4] != pytest.approx(seen["M5"][0]["mean_logits"][0], abs=1e-3)
    for changed in ({"options": {"ce.label_smoothing": 0.1}}, {"seeds": 1}, {"base_shots": 10}):
        assert trained("ce", "np", **changed)["environment"]["trained_backbones"] == 1


def test_a_killed_training_resumes_to_the_same_result(fscil, folder, cache, monkeypatch, tmp_path):
    arguments = ["run", "--plugins", "resnet20,ce,np", "--dataset", folder, "--base", 4, "--ways", 2, "--json"]
    arguments += ["--set", "ce.epochs=12", "--set", "resnet20.size=16", "--device", "cpu"]
    kill_when(lambda: list(cache.glob("trained/*.checkpoints/base.safetensors")), *arguments)
    resumed = fscil(*arguments)
    assert "Resuming after epoch" in resumed.err
    assert not list(cache.glob("trained/*.checkpoints"))
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "other"))
    assert resumed.json["runs"] == fscil(*arguments).json["runs"]


@pytest.mark.parametrize(("name", "stop"), [("cec", 4), ("savc", 2)])
def test_a_nan_loss_is_named_and_loses_no_checkpoint(name, stop, folder, cache, monkeypatch, tmp_path):
    epochs, run_epoch = [], _loop._run_epoch

    def poisoned(training, canvases, stage, optimiser, epoch):
        epochs.append(epoch)
        if len(epochs) == stop:
            next(stage.modules.parameters()).data.fill_(torch.nan)
        return run_epoch(training, canvases, stage, optimiser, epoch)

    monkeypatch.setattr(_loop, "_run_epoch", poisoned)
    with pytest.raises(FscilError, match=r"NaN or infinite in epoch 2. Lower lr. The checkpoint of epoch 1 is kept"):
        trained(name, dataset=folder, device="cpu")
    resumed = trained(name, dataset=folder, device="cpu")
    assert len(epochs) == stop + 1
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "other"))
    assert resumed["runs"] == trained(name, dataset=folder, device="cpu")["runs"]


def test_images_too_many_for_memory_train_the_same_from_disk(folder, cache, monkeypatch, tmp_path):
    resident = trained("ce", "np", folder, device="cpu")
    monkeypatch.setattr(batches, "_RESIDENT_BYTES", 0)
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "other"))
    assert trained("ce", "np", folder, device="cpu")["runs"] == resident["runs"]


def test_adapters_alone_are_trained(folder):
    model = fit(folder, "dino,adapter,np", options={"dino.size": 28, "adapter.epochs": 1})
    extractor = model._state.engine.extractors[0]
    start, end = extractor._build().state_dict(), extractor.network.state_dict()
    assert {".adapter." in name for name in start if not torch.equal(start[name], end[name])} == {True}


@pytest.mark.parametrize(
    ("plugins", "message"), [("dino,fact", "Use a ResNet"), ("resnet18,adapter,np", "transformer")]
)
def test_a_trainer_refuses_a_network_that_it_cannot_work_on(folder, plugins, message):
    with pytest.raises(FscilError, match=message):
        run(plugins, dataset=folder, base=4, ways=2)


def test_schedules_stretch_with_the_epochs():
    assert [CrossEntropy().rate_factor(epoch / 200) for epoch in (119, 120, 160)] == pytest.approx([1, 0.1, 0.01])
    assert [CrossEntropy().rate_factor(epoch / 30) for epoch in (17, 18, 24)] == pytest.approx([1, 0.1, 0.01])
    assert CrossEntropy(schedule="cosine").rate_factor(0.5) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "preset", [entry.name for entry in registry.entries(["preset"]) if entry.package == "fscil-plugins"]
)
@pytest.mark.parametrize("dataset", ["cifar100", "cub200", "miniimagenet", "flowers102"])
def test_presets_start_from_imagenet_only_where_the_benchmark_does(preset, dataset):
    backbone = composition_of(Settings(preset=preset, dataset=dataset), images=True).parts[0].backbone
    assert backbone.plugin.untrained == (dataset in ("cifar100", "miniimagenet"))


def test_a_padded_crop_is_a_shifted_and_perhaps_flipped_image():
    random = torch.Generator().manual_seed(0)
    image = torch.randint(1, 256, (8, 8, 3), dtype=torch.uint8, generator=random)
    padded = F.pad(image.permute(2, 0, 1), (4, 4, 4, 4)) / 255
    windows = torch.stack([padded[:, y : y + 8, x : x + 8] for y in range(9) for x in range(9)]).flatten(1)
    crops = _augment.padded_crop(Canvases(image.expand(300, 8, 8, 3), torch.ones(300)), random)
    straight, flipped = ((view.flatten(1)[:, None] == windows).all(2).any(1) for view in (crops, crops.flip(3)))
    assert (straight | flipped).all()
    assert 100 < flipped.sum() < 200


def test_resized_crops_have_the_asked_area_and_shape_in_the_original_image():
    random = torch.Generator().manual_seed(0)
    left, top, width, height = _augment.random_boxes(torch.full((500,), 1.5), random, (0.2, 0.5)).T
    assert 0.199 < (width * height).min() < (width * height).max() < 0.501
    assert 0.749 < (1.5 * width / height).min() < (1.5 * width / height).max() < 1.334
    assert max((left + width).max(), (top + height).max()) <= 1
    pixels = torch.randint(256, (1, 8, 8, 3), dtype=torch.uint8, generator=random)
    crop = _augment.cut(Canvases(pixels, torch.ones(1)), torch.tensor([[0.5, 0, 0.5, 0.5]]), 4, random)
    corner = pixels[:, :4, 4:].permute(0, 3, 1, 2) / 255
    assert torch.allclose(crop, corner, atol=1e-5) or torch.allclose(crop, corner.flip(3), atol=1e-5)
