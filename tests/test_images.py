import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from torchvision import transforms

from fscil_plugins import FscilError, Preprocessing, fit, run
from fscil_plugins._data.folder import read_folder
from fscil_plugins._data.memory import unlabelled
from fscil_plugins._encoding import runtimes
from fscil_plugins._images import decode as decoding
from fscil_plugins._images.decode import decode
from fscil_plugins._images.preprocessing import centre_crop, normalise
from helpers import Pixels, copy_of, write_digits

PHOTO = Image.fromarray(load_sample_image("china.jpg"))
THUMBNAIL = PHOTO.resize((96, 64))


def reread(image, path, **keywords):
    image.save(path, **keywords)
    return np.asarray(decode(path, 256)).astype(int)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations_decode_upright_once(tmp_path, suffix, orientation):
    pillow_heif.register_heif_opener()
    inverse, stored = THUMBNAIL.copy(), Image.Exif()
    inverse.getexif()[0x0112], stored[0x0112] = {6: 8, 8: 6}.get(orientation, orientation), orientation
    turned = Image.fromarray(np.asarray(ImageOps.exif_transpose(inverse)))
    found = reread(turned, tmp_path / f"photo{suffix}", exif=stored.tobytes())
    assert np.abs(found - np.asarray(THUMBNAIL)).mean() < 8


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_grey_keeps_its_levels(tmp_path, suffix):
    ramp = Image.fromarray(np.arange(2**16, dtype=np.uint16).reshape(256, 256))
    assert len(np.unique(reread(ramp, tmp_path / f"ramp{suffix}"))) == 256


@pytest.mark.parametrize(("mode", "suffix"), [("L", ".jpg"), ("1", ".png"), ("CMYK", ".jpg"), ("P", ".gif")])
def test_other_modes_load_as_rgb(tmp_path, mode, suffix):
    image = THUMBNAIL.convert(mode)
    assert np.abs(reread(image, tmp_path / f"photo{suffix}") - np.asarray(image.convert("RGB"))).mean() < 8


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_black_shape_on_transparency_stays_visible(tmp_path, mode):
    image = Image.new("RGBA", (8, 8))
    image.paste((0, 0, 0, 255), (2, 2, 6, 6))
    pixels = reread(image.convert(mode), tmp_path / "shape.png")
    assert (pixels[0, 0].tolist(), pixels[4, 4].tolist()) == ([255] * 3, [0] * 3)


@pytest.mark.filterwarnings("ignore:Image size")
def test_an_image_past_the_pixel_limit_is_refused_from_its_header(tmp_path):
    Image.new("1", (1, 1)).save(path := tmp_path / "huge.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 15_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(ValueError, match="limit of 250,000,000 pixels"):
        decode(path, 256)


def test_a_large_jpeg_decodes_at_reduced_size_to_nearly_the_same_crop(tmp_path):
    PHOTO.resize((4800, 3200)).save(path := tmp_path / "large.jpg", quality=90)
    reduced, how = decode(path, 256), Preprocessing()
    assert reduced.size == (1200, 800)
    assert np.abs(centre_crop(reduced, how).astype(int) - centre_crop(Image.open(path), how)).mean() < 1


@pytest.mark.parametrize("size", [(640, 427), (301, 555), (50, 40), (2000, 9)])
def test_the_test_transform_is_torchvisions(size):
    image, how = PHOTO.resize(size), Preprocessing()
    steps = transforms.Resize(256, transforms.InterpolationMode.BICUBIC), transforms.CenterCrop(224)
    expected = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(how.mean, how.std)])(image)
    found = normalise(torch.tensor(centre_crop(image, how)).permute(2, 0, 1)[None], how)[0]
    assert (found - expected).abs().max() < 1e-5


def test_resizing_on_the_device_gives_nearly_the_same_features(monkeypatch):
    def encoded():
        engine = fit({"a": [PHOTO], "b": [THUMBNAIL]}, "resnet18,np", device="cpu")._state.engine
        return engine.encode(list(unlabelled([PHOTO, THUMBNAIL])), cache=False).parts[0]

    expected = encoded()
    monkeypatch.setattr(runtimes, "_RESIZING_DEVICES", ("cpu",))
    found = encoded()
    assert not torch.equal(found[0], expected[0])
    assert torch.cosine_similarity(found, expected).min() > 0.999


def test_a_thin_strip_is_cropped_at_its_centre():
    strip = Image.new("RGB", (1_000_000, 1))
    strip.paste("red", (499_990, 0, 500_010, 1))
    assert (centre_crop(strip, Preprocessing()) == (255, 0, 0)).all()


def test_every_common_format_is_a_shot_and_litter_is_none(tmp_path, log):
    pillow_heif.register_heif_opener()
    write_digits(tmp_path, {"digit": 0}, 0, 2)
    for name in ("photo/a.JPG", "photo/b.jpeg", "photo/c.webp", "photo/d.avif", "photo/deeper/e.HEIC"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        THUMBNAIL.save(tmp_path / name)
    litter = (".DS_Store", "photo/._a.JPG", "__MACOSX/a.jpg", "photo/.ipynb_checkpoints/a.png", "photo/Thumbs.db")
    for name in (*litter, "photo/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"litter")
    assert fit(tmp_path, [Pixels, "np"]).counts == {"digit": 2, "photo": 5}
    assert [line.split(": ")[-1].strip() for line in log if "left out" in line] == ["notes.txt"]


def test_heic_without_its_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_formats", lambda: ["JPEG"])
    with pytest.raises(ValueError, match="extra `heic`"):
        decode(tmp_path / "photo.HEIC", 256)


def test_an_empty_class_folder_is_named(tmp_path):
    (write_digits(tmp_path, {"full": 0}, 0, 1) / "hollow").mkdir()
    with pytest.raises(FscilError, match="hold no images: hollow"):
        read_folder(tmp_path)


def test_a_class_may_be_called_train(tmp_path):
    assert read_folder(write_digits(tmp_path, {"train": 0, "bus": 1}, 0, 1)).classes == ["bus", "train"]


@pytest.mark.parametrize("plugins", [[Pixels, "np"], ["resnet20,ce,np"]])
def test_damaged_files_are_named_together_and_skipped_on_request(folder, tmp_path, cache, plugins):
    copy = copy_of(folder, tmp_path / "copy")
    PHOTO.save(half := copy / "train/digit 0/half.jpg")
    half.write_bytes(half.read_bytes()[: half.stat().st_size // 2])
    (copy / "train/digit 1/empty.jpg").touch()
    (copy / "test/digit 5/page.jpg").write_text("<html>404</html>")
    settings = {"dataset": copy, "base": 4, "ways": 2, "options": {} if Pixels in plugins else {"ce.epochs": 1}}
    with pytest.raises(FscilError, match=r"3 of the images .*page.jpg.*half.jpg.*empty.jpg"):
        run(plugins, **settings)
    result = run(plugins, skip_damaged=True, **settings)
    assert "Skipped 3 damaged images" in result["notes"][0]
    assert result["environment"]["encoded_images"] == (0 if Pixels in plugins else 94)
