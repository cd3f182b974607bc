"""Photos as people have them decode to upright RGB."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from fscil_plugins import Preprocessing
from fscil_plugins._data import decoding
from fscil_plugins._data.decoding import decode
from fscil_plugins._data.preprocessing import centre_crop
from helpers import PHOTO, THUMBNAIL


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
    reduced, transform = decode(path, 256), Preprocessing()
    assert reduced.size == (1200, 800)
    assert np.abs(centre_crop(reduced, transform).astype(int) - centre_crop(Image.open(path), transform)).mean() < 1


def test_heic_without_its_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_formats", lambda: ["JPEG"])
    with pytest.raises(ValueError, match="extra `heic`"):
        decode(tmp_path / "photo.HEIC", 256)


def test_a_png_with_an_editors_long_history_is_read(tmp_path):
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Comment", "cropped; " * 400_000, zip=True)
    THUMBNAIL.save(tmp_path / "edited.png", pnginfo=texts)
    assert decode(tmp_path / "edited.png", 8).tobytes() == THUMBNAIL.tobytes()
