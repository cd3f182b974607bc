import torch
import torch.nn.functional as F

from fscil_plugins import Canvases
from fscil_plugins.training import crop_boxes, padded_crop, random_boxes, resized_crop


def is_among(images, candidates):
    return (images.flatten(1)[:, None] == candidates.flatten(1)).all(2).any(1)


def test_a_padded_crop_is_a_shifted_and_perhaps_flipped_image(generator):
    image = torch.randint(1, 256, (8, 8, 3), dtype=torch.uint8, generator=generator)
    padded = F.pad(image.permute(2, 0, 1), (4, 4, 4, 4)) / 255
    windows = torch.stack([padded[:, top : top + 8, left : left + 8] for top in range(9) for left in range(9)])

    crops = padded_crop(Canvases(image.expand(300, 8, 8, 3), torch.ones(300)), generator)
    is_straight = is_among(crops, windows)
    is_flipped = is_among(crops.flip(3), windows)
    assert (is_straight | is_flipped).all()
    assert 100 < is_flipped.sum() < 200


def test_random_boxes_have_the_asked_area_and_shape_in_the_original_image(generator):
    left, top, width, height = random_boxes(torch.full((500,), 1.5), generator, (0.2, 0.5)).T
    areas = width * height
    aspects = 1.5 * width / height
    assert 0.199 < areas.min() < areas.max() < 0.501
    assert 0.749 < aspects.min() < aspects.max() < 1.334
    assert (left + width).max() <= 1
    assert (top + height).max() <= 1


def test_cropping_a_box_gives_its_pixels_perhaps_flipped(generator):
    pixels = torch.randint(256, (1, 8, 8, 3), dtype=torch.uint8, generator=generator)
    top_right_box = torch.tensor([[0.5, 0, 0.5, 0.5]])
    top_right = pixels[:, :4, 4:].permute(0, 3, 1, 2) / 255

    crop = crop_boxes(Canvases(pixels, torch.ones(1)), top_right_box, 4, generator)
    assert torch.allclose(crop, top_right, atol=1e-5) or torch.allclose(crop, top_right.flip(3), atol=1e-5)


def test_crops_are_never_flipped_where_the_images_forbid_it(generator):
    brighter_to_the_right = torch.arange(1, 9, dtype=torch.uint8)[:, None].expand(50, 8, 8, 3)
    canvases = Canvases(brighter_to_the_right, torch.ones(50), may_flip=False).take(torch.arange(40))

    resized = resized_crop(canvases, 8, generator)
    assert (resized[..., 0] < resized[..., -1]).all()
    middle_rows = padded_crop(canvases, generator)[:, 0, 4]
    assert all((row[row > 0].diff() > 0).all() for row in middle_rows)
