from pathlib import Path

import numpy as np

from fscil_plugins import Benchmark, Data, Dataset, Item

_DIGITS = range(10)
_FULL_INK = 16
_IMAGES_PER_TEST_IMAGE = 3


class Digits(Dataset):
    """scikit-learn's 1,797 handwritten digits, which need no download.

    Every third image of each digit is a test image. The 8-pixel images are enlarged to 112 pixels at most, which keeps
    a first run to about a minute. Training doesn't flip them.
    """

    paper = "Alpaydin and Kaynak, 1998, Optical Recognition of Handwritten Digits"
    benchmark = Benchmark(
        base=6, ways=2, sessions=2, transform={"size": 112, "resize": 112, "may_flip": False}, only_shrinks=True
    )

    def load(self, root: Path) -> Data:
        from sklearn.datasets import load_digits

        digits = load_digits()
        dark_on_white = 255 - digits.images * 255 / _FULL_INK
        images = dark_on_white.round().astype(np.uint8)

        items = []
        for digit in _DIGITS:
            rows = np.flatnonzero(digits.target == digit)
            for number, row in enumerate(rows, start=1):
                items.append(Item(str(row), digit, images[row], test=number % _IMAGES_PER_TEST_IMAGE == 0))
        return Data([str(digit) for digit in _DIGITS], items)
