import pytest
import torch
from torchvision.transforms import v2

from builtin.short_trainings import short_run
from fscil_plugins.training import _loop_trainer, auto_augment


def augmented_and_expected(side, policy_name, generator):
    """Return 16 augmented images, and what torchvision's policy makes of them one by one under the same seed."""
    images = torch.randint(256, (16, 3, side, side), dtype=torch.uint8, generator=generator)
    policy = v2.AutoAugment(v2.AutoAugmentPolicy(policy_name), fill=128)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        augmented = auto_augment(images / 255, generator)
        torch.default_generator.manual_seed(0)
        expected = torch.stack([policy(image) for image in images])
    assert not torch.equal(expected, images)
    return augmented, expected / 255


def test_larger_images_get_the_imagenet_policy_and_no_cutout(generator):
    augmented, expected = augmented_and_expected(40, "imagenet", generator)
    torch.testing.assert_close(augmented, expected)


def test_cifar_sized_images_get_the_cifar_policy_outside_the_cutout(generator):
    augmented, expected = augmented_and_expected(32, "cifar10", generator)
    is_kept = augmented != 0
    assert is_kept.float().mean() > 0.5
    torch.testing.assert_close(augmented[is_kept], expected[is_kept])


def test_cutout_paints_a_black_square_of_half_the_side_anywhere_in_each_image(generator, monkeypatch):
    monkeypatch.setattr(v2, "AutoAugment", lambda *_, **__: lambda images: images)
    is_painted = (auto_augment(torch.ones(200, 3, 32, 32), generator) == 0).all(1)
    heights = is_painted.any(2).sum(1)
    widths = is_painted.any(1).sum(1)
    assert torch.equal(is_painted.sum((1, 2)), heights * widths)
    assert heights.max() == widths.max() == 16
    assert min(heights.min(), widths.min()) >= 8  # The square's centre is in the image, so an edge cuts at most half.
    assert is_painted.any(0).all()


@pytest.mark.parametrize(("is_on", "expected_images"), [(False, 0), (True, 12)])
def test_a_trainer_applies_auto_augment_only_if_its_option_is_on(is_on, expected_images, folder, cache, monkeypatch):
    batch_sizes = []

    def count_images(images, generator):
        batch_sizes.append(len(images))
        return images

    monkeypatch.setattr(_loop_trainer, "auto_augment", count_images)
    short_run("ce", "np", folder, {"ce.auto_augment": is_on, "ce.epochs": 1}, base_shots=3)
    assert sum(batch_sizes) == expected_images
