"""Photos and labels as people bring them."""

import io
import struct

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from fscil_plugins import FscilError, fit, load
from helpers import THUMBNAIL, Pixels, digit_features, digit_images, write_digits


def small_model(**arguments):
    return fit(
        {name: digit_images(digit, 0, 4) for digit, name in enumerate(["rose", "7"])}, [Pixels, "np"], **arguments
    )


def frame_with_a_red_end(width, height):
    frame = Image.new("RGB", (width, height), "grey")
    frame.paste("red", (0, 0, width // 4, height) if width > height else (0, 0, width, height // 4))
    return frame


@pytest.mark.parametrize("size", [(96, 32), (32, 96), (64, 32)])
def test_the_end_of_a_wide_frame_is_seen_unless_the_user_wants_a_crop(size, tmp_path):
    def sees_it(model):
        marked, plain = model.encode([frame_with_a_red_end(*size), Image.new("RGB", size, "grey")])
        return (marked - plain).abs().max() > 1.5

    small_model().save(tmp_path / "whole")
    small_model(frame="centre").save(tmp_path / "centre")
    assert sees_it(load(tmp_path / "whole", plugins=[Pixels]))
    assert not sees_it(load(tmp_path / "centre", plugins=[Pixels]))
    assert not sees_it(small_model(options={"Pixels.resize": 8}))


def test_the_edge_of_an_ordinary_photo_is_seen():
    plain = Image.new("RGB", (64, 48), "grey")
    marked = plain.copy()
    marked.paste("red", (0, 0, 4, 48))
    whole, centre = (
        model.encode([plain, marked]).diff(dim=0).abs().max() for model in (small_model(), small_model(frame="centre"))
    )
    assert whole > 0.8 > 0.2 > centre


def test_bytes_and_open_files_count_as_their_file_does(tmp_path):
    THUMBNAIL.save(path := tmp_path / "a.png")
    THUMBNAIL.save(just_written := io.BytesIO(), "PNG")
    model = small_model()
    with path.open("rb") as file:
        for source in (path.read_bytes(), bytearray(path.read_bytes()), just_written, file, [file]):
            assert torch.equal(model.encode(source), model.encode(path))
        assert model.predict(file)[0].path == str(path)
    with path.open() as text_file, pytest.raises(FscilError, match="'rb'"):
        model.predict(text_file)
    with pytest.raises(FscilError, match=r"image 0 .it is empty or not an image"):
        model.predict(b"text")


def test_an_odd_exif_tag_leaves_the_photo_upright():
    orientation, resolution_as_text = (274, 3, 1, 6), (282, 2, 4, 0x636261)
    tags = b"".join(struct.pack("<HHII", *tag) for tag in (orientation, resolution_as_text))
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + b"\0\0\0\0"
    THUMBNAIL.transpose(Image.Transpose.ROTATE_90).save(turned := io.BytesIO(), "PNG", exif=exif)
    assert torch.equal(*small_model().encode([turned, THUMBNAIL]))


@pytest.mark.parametrize("blank", [None, float("nan"), np.float32("nan"), pd.NA, " "])
def test_a_blank_label_is_refused_by_its_position(blank):
    with pytest.raises(FscilError, match="blank: 2"):
        fit((torch.eye(3), ["a", "nan", blank]), "np")


@pytest.mark.parametrize("name", ["Rose", "rose ", "roses", "rosé", "ro-se", "ro\u200bse", "rose\0", "7.0", "07"])
def test_a_name_that_is_nearly_a_known_one_is_pointed_out(name, log):
    model = small_model()
    model.add({"rise": digit_images(3, 0, 2)})
    assert not [line for line in log if "nearly" in line]
    model.add({name: digit_images(2, 0, 2)}, keep_names=name in ("Rose", "rose "))
    model.remove(name)
    model.rename("rise", name)
    assert len([line for line in log if f"nearly the same, and count as different classes: '{name}'" in line]) == 2


def test_one_photo_under_two_labels_is_refused_also_in_a_later_call():
    with pytest.raises(FscilError, match=r"two labels: image 1 \('a'\) and image 0 \('b'\)"):
        fit({"a": digit_images(0, 0, 2), "b": digit_images(0, 1, 3)}, [Pixels, "np"])
    model = small_model()
    with pytest.raises(FscilError, match=r"another label: image 0 \('rose'\).*relabel"):
        model.add({"tulip": digit_images(0, 3, 5)})
    assert model.counts == {"7": 4, "rose": 4}


def test_a_photo_that_is_given_again_is_learned_once():
    model = small_model()
    (review,) = model.add({"7": digit_images(1, 2, 6) * 2}, extend=True)
    assert (review.photos, model.counts["7"]) == (2, 6)
    assert model.add({"7": digit_images(1, 0, 6)}, extend=True) == []


def test_equal_damaged_files_are_all_named_as_damaged(tmp_path):
    write_digits(tmp_path, {"a": 0, "b": 1}, 0, 2)
    for name in ("a/empty.png", "b/void.png"):
        (tmp_path / name).touch()
    with pytest.raises(FscilError, match=r"2 of the images can't be read.*empty.png.*void.png"):
        fit(tmp_path, [Pixels, "np"])


def test_a_review_marks_every_doubtful_photo(real):
    train, _ = real("flowers-dinov2")
    model = fit({"a": train[0][:5], "b": train[1][:5]})
    (review,) = model.add({"c": torch.cat([train[2][:2], train[3][:1], train[2][2:4], train[4][:1]])})
    assert sorted(review.doubtful) == [(2, "row 2"), (5, "row 5")]
    assert str(review).count("looks out of place") == 2


@pytest.mark.parametrize("name", ["flowers-dinov2", "flowers-resnet18"])
def test_more_shots_of_another_class_are_pointed_out_and_those_of_the_same_are_not(data, name):
    tensors = load_file(data / f"features/{name}.safetensors")
    by_class = [tensors["train.features"][tensors["train.labels"] == label] for label in range(40)]

    def share_pointed_out(offset):
        model = fit({str(label): by_class[label][:4] for label in range(20)}, "np")
        reviews = model.add({str(label): by_class[label + offset][5:8] for label in range(20)}, extend=True)
        return np.mean([review.unlike_the_class for review in reviews])

    assert share_pointed_out(0) <= 0.15
    assert share_pointed_out(20) >= 0.7


@pytest.mark.parametrize("plugins", ["looks", "whitened", "np", "fecam", "ncm", "teen"])
@pytest.mark.parametrize("copies", [1, 5, 20])
def test_classes_of_equal_frames_give_a_model(plugins, copies):
    frames = digit_features(range(6), stop=1)
    model = fit({name: frame.repeat(copies, 1) for name, frame in frames.items()}, plugins)
    assert [answer.label for answer in model.predict(torch.cat(list(frames.values())))] == list(frames)
