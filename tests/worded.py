"""A backbone with a text side for digits: an image's features are its pixels, and a word's those of a typical image."""

import collections
import re

import torch

from fscil_plugins import Preprocessing, TextBackbone, Weights
from helpers import digit_images, write_digits

WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def sentences_read():
    """The sentences of each text side that was built. A global would be part of the plugin's fingerprint."""
    return vars(collections).setdefault("notes_of_worded", [])


def photos(*digits, start=0, stop=12):
    return {WORDS[digit]: digit_images(digit, start, stop) for digit in digits}


def write_words(root):
    """A folder of the ten digits, whose classes are called as CUB's are."""
    names = {f"{digit:03}.{word}": digit for digit, word in enumerate(WORDS)}
    write_digits(root / "train", names, 0, 12)
    write_digits(root / "test", names, 12, 32)
    return root


def typical_image(digit):
    """No test takes these images."""
    pixels = torch.tensor([list(image.tobytes()) for image in digit_images(digit, 100, 170)]) / 255
    return ((pixels.mean(0) - 0.3) / 0.4).repeat(3)


class Worded(TextBackbone):
    def describe(self):
        preprocessing = Preprocessing(size=8, resize=8, mean=(0.3,) * 3, std=(0.4,) * 3)
        return Weights(source="pixels", dimensions=192, preprocessing=preprocessing)

    def build(self, weights, size):
        return torch.nn.Flatten()

    def build_text(self, weights, device):
        sentences_read().append(read := [])

        def encode_one(sentence):
            read.append(sentence)
            if digits := [WORDS.index(word) for word in re.findall(r"\w+", sentence) if word in WORDS]:
                return typical_image(digits[0])
            return torch.randn(192, generator=torch.Generator().manual_seed(sum(sentence.encode())))

        return lambda sentences: torch.stack([encode_one(sentence) for sentence in sentences])
