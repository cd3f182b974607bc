"""A researcher's folder of plugin files, for the tests that edit code between runs."""

from helpers import write_digits

# Each value that the tests edit stands as `NAME = number`, and alters the results.
FILES = {
    "net.py": """
import pooling
from torch import nn
from fscil_plugins import Backbone, Preprocessing, Weights
WIDTH = 6
class Net(Backbone):
    def describe(self):
        return Weights(source="random", dimensions=WIDTH, preprocessing=Preprocessing(size=8, resize=8))
    def build(self, weights, size):
        return nn.Sequential(nn.AdaptiveAvgPool2d(pooling.SIDE), nn.Flatten(), nn.Linear(3 * pooling.SIDE**2, WIDTH))
""",
    "pooling.py": "from deep.sizes import SIDE\n",
    "deep/__init__.py": "",
    "deep/sizes.py": "SIDE = 4\n",
    "shift.py": """
from pathlib import Path
import torch
from fscil_plugins import Trainer, option
STRETCH = 1
class Shift(Trainer):
    temperature: float = option(1.0, "The deviation of the noise.")
    table: Path | None = option(None, "A file with the bias.")
    def train_base(self, training):
        layer = training.network[2]
        noise = torch.randn(layer.weight.shape, generator=training.generator)
        layer.weight.data += STRETCH * self.temperature * noise * training.labels.float().mean()
        if self.table:
            layer.bias.data += float(self.table.read_text().partition("=")[2])
""",
    "table.txt": "BIAS = 1\n",
    "head.py": """
import torch
from fscil_plugins import Classifier, learned
class Head(Classifier):
    means: torch.Tensor = learned()
    def after_base(self, session):
        self.means = session.class_means()
    def on_session(self, session):
        self.means = torch.cat([self.means, session.class_means()])
    def predict(self, queries):
        from norms import POWER
        GAIN = 1
        return queries.features[:, :1] - GAIN * torch.cdist(queries.features, self.means, p=POWER)
""",
    "norms.py": "POWER = 2\n",
}


class Lab:
    """The folder, with the plugin files above and a small data set."""

    def __init__(self, folder):
        self.folder = folder
        for name, text in FILES.items():
            self.write(name, text)
        write_digits(folder / "data/train", {str(digit): digit for digit in range(4)}, 0, 4)
        write_digits(folder / "data/test", {str(digit): digit for digit in range(4)}, 4, 8)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def set(self, name, constant, value):
        """Give a constant another value. With one digit, the file keeps its size, which bytecode files go by."""
        before, _, after = (self.folder / name).read_text().partition(f"{constant} = ")
        self.write(name, f"{before}{constant} = {value}{after[1:]}")

    def plugins(self, *references):
        return ",".join(f"{self.folder}/{item}" if ".py:" in item else item for item in references)

    @property
    def settings(self):
        return {"dataset": self.folder / "data", "base": 3, "ways": 1, "shots": 2, "device": "cpu"}


def work_of(result):
    """The number of trainings, and whether any image was encoded."""
    return result["environment"]["trained_backbones"], result["environment"]["encoded_images"] > 0
