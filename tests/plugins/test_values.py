"""The values that a plugin's code reads count, although its text doesn't show them."""

import sys

import pytest

from fscil_plugins._plugins.discovery import find_plugin

SCRIPT = """
import argparse, dataclasses, functools, numpy, re, torch
import norms
from os.path import join
from helpers import Pixels

@dataclasses.dataclass(slots=True)
class Config:
    depth: int = 1

class Cut(torch.nn.Module):
    def forward(self, features):
        return features[:, :KEEP]

@functools.cache
def scale():
    return SCALE

WIDTH = KEEP = SCALE = seed = 1
args = argparse.Namespace(width=1, seed=0)
config = Config()
table = {"stages": [1, 2]}
array = numpy.ones(3)
layer = torch.nn.Linear(2, 2)
cut = Cut()
pattern, generator = re.compile("a"), numpy.random.default_rng(0)
calls, counts, loaded = [], {"builds": 0}, None

class Net(Pixels):
    GAIN = 1
    builds = 0

    def build(self, weights, size):
        global loaded
        loaded = size
        calls.append(loaded)
        counts["builds"] += 1
        type(self).builds += 1
        self.width = args.width
        return WIDTH, config.depth, table, array, layer, cut, scale(), norms.POWER, self.GAIN, join, pattern, generator
"""


@pytest.fixture
def script(lab):
    """The variables of a script, and a function that gives the code of its plugin."""
    lab.write("script.py", SCRIPT)
    reference = lab.plugins("script.py:Net")
    return vars(sys.modules[find_plugin(reference).cls.__module__]), lambda: find_plugin(reference).code.digest


@pytest.mark.parametrize(
    "change",
    [
        "WIDTH = 2",
        "KEEP = 2",
        "SCALE = 2",
        "args.width = 2",
        "config.depth = 2",
        "table['stages'].reverse()",
        "array[0] = 2",
        "layer.weight.data[0] = 2",
        "norms.POWER = 1",
        "Net.GAIN = 2",
        "loaded = 2",
        "Net.build.gain = 2",
        "pattern = re.compile('b')",
        "generator.random()",
        "counts['builds'] = 2",
    ],
)
def test_a_value_that_the_code_reads_counts(script, change):
    variables, code = script
    before = code()
    assert code() == before
    exec(change, variables)
    assert code() != before


@pytest.mark.parametrize("change", ["seed = 2", "result = [1, 2]"])
def test_a_variable_that_the_code_never_reads_does_not(script, change):
    variables, code = script
    before = code()
    exec(change, variables)
    assert code() == before
