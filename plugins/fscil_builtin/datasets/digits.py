from pathlib import Path

import numpy as np

from fscil_plugins import Benchmark, Data, Dataset, Item


class Digits(Dataset):
    """scikit-learn's 1,797 handwritten digits, which need no download.

    Every third image of a digit is for testing. Enlarging 8 pixels to 112 keeps a first run to about a minute.
    """

    paper = "Alpaydin and Kaynak, Optical Recognition of Handwritten Digits"
    benchmark = Benchmark(base=6, ways=2, sessions=2, transform={"size": 112, "resize": 112})

    def load(self, root: Path) -> Data:
        from sklearn.datasets import load_digits

        digits = load_digits()
        pixels = (255 - digits.images * 255 / 16).round().astype(np.uint8)
        items = [
            Item(str(row), digit, pixels[row], test=place % 3 == 2)
            for digit in range(10)
            for place, row in enumerate(np.flatnonzero(digits.target == digit))
        ]
        return Data([str(digit) for digit in range(10)], items)
