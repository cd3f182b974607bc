import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from fscil_plugins._data.decoding import decode
from helpers import THUMBNAIL

COLOUR = np.asarray(THUMBNAIL)
GREY = np.array(THUMBNAIL.convert("L"))
GREY[0, :2] = 0, 255


def assert_near(path, expected):
    found = np.asarray(decode(path, 64)).astype(int)
    assert np.abs(found - np.atleast_3d(expected)).max() <= 1


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(("dtype", "suffix"), [(np.uint16, "png"), (np.int32, "tif"), (np.float32, "tif")])
def test_grey_of_any_depth_gives_the_same_bytes(tmp_path, bits, dtype, suffix):
    Image.fromarray((GREY * ((2**bits - 1) / 255)).round().astype(dtype)).save(path := tmp_path / f"a.{suffix}")
    assert_near(path, GREY)


def test_signed_data_keeps_its_dark_half(tmp_path):
    Image.fromarray(GREY.astype(np.int32) * 16 - 1024).save(tmp_path / "scan.tif")
    assert_near(tmp_path / "scan.tif", GREY)


def write_deep_png(path, values):
    """Pillow can't write colour of 16 bits."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_colour_of_any_depth_gives_the_same_bytes(tmp_path, bits):
    write_deep_png(tmp_path / "a.png", (COLOUR * ((2**bits - 1) / 255)).round())
    assert_near(tmp_path / "a.png", COLOUR)
