"""Which edits count as a change of a plugin's code, and which don't."""

import importlib
import sys
from pathlib import Path

import pytest
from torch import nn

from fscil_plugins import run
from fscil_plugins._common.modules import read_code
from fscil_plugins._plugins import code, sources
from fscil_plugins._plugins.discovery import find_plugin
from helpers import Pixels, own_process, runs_of
from lab import FILES, work_of

METHOD = "from fscil_plugins import Method" + FILES["head.py"].replace("(Classifier)", "(Method)")
TRAINED = ("net.py:Net", "shift.py:Shift", "head.py:Head")


def code_of(reference):
    return find_plugin(reference).code.digest


@pytest.fixture
def importable(lab, monkeypatch):
    """The lab is on the path, and its modules are forgotten afterwards."""
    monkeypatch.syspath_prepend(lab.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield lab
    for name, module in list(sys.modules.items()):
        if str(lab.folder) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.mark.parametrize("in_one_file", [False, True])
def test_editing_a_classifier_costs_no_training_and_no_backbone_pass(lab, in_one_file):
    lab.write("all.py", FILES["net.py"] + FILES["shift.py"] + FILES["head.py"])
    plugins = lab.plugins("all.py:Net", "all.py:Shift", "all.py:Head") if in_one_file else lab.plugins(*TRAINED)
    first = run(plugins, **lab.settings)
    lab.set("all.py" if in_one_file else "head.py", "GAIN", 2)
    lab.set("norms.py", "POWER", 1)
    second = run(plugins, **lab.settings)
    assert [work_of(first), work_of(second)] == [(1, True), (0, False)]
    assert runs_of(first) != runs_of(second)


def test_editing_one_trainer_leaves_the_networks_of_another_cached(lab):
    lab.write("other.py", FILES["shift.py"])
    compositions = [lab.plugins("net.py:Net", f"{file}:Shift", "np") for file in ("shift.py", "other.py")]
    lab.set("other.py", "STRETCH", 2)
    for plugins in compositions:
        run(plugins, **lab.settings)
    lab.set("other.py", "STRETCH", 3)
    assert [work_of(run(plugins, **lab.settings)) for plugins in compositions] == [(0, False), (1, True)]


def test_editing_the_predict_of_a_method_in_one_file_trains_nothing(lab):
    lab.write("method.py", METHOD + "    def train_base(self, training): pass\n")
    first = run(lab.plugins("net.py:Net", "method.py:Head"), **lab.settings)
    lab.set("method.py", "GAIN", 2)
    second = run(lab.plugins("net.py:Net", "method.py:Head"), **lab.settings)
    assert [work_of(first), work_of(second)] == [(1, True), (0, False)]
    assert runs_of(first) != runs_of(second)


@pytest.mark.parametrize(
    ("addition", "trains"),
    [
        ("def helper(self): return HELP", False),
        ("def train_base(self, training): super().train_base(training)", True),
        ("def encode(self, network, images): return network(images)", True),
        ("def check_options(self): self.temperature = HELP", True),
        ("def __attrs_post_init__(self): self.temperature = HELP", True),
        ("def weight(self): return HELP", True),  # The trainer mentions this name.
    ],
)
def test_a_head_in_a_file_of_its_own_is_no_part_of_the_training_unless_it_takes_part(lab, addition, trains):
    imports = "from fscil_plugins import Method\nfrom shift import Shift\nfrom head import Head\nHELP = 1\n"
    lab.write("both.py", f"{imports}class Both(Shift, Method, Head):\n    {addition}")
    before = find_plugin(lab.plugins("both.py:Both")).training_code.digest
    lab.set("both.py", "HELP", 2)
    assert (find_plugin(lab.plugins("both.py:Both")).training_code.digest != before) == trains


def test_a_head_counts_for_a_training_that_calls_it(lab):
    lab.write("method.py", METHOD + "    def train_base(self, training): self.predict(None)\n")
    before = find_plugin(lab.plugins("method.py:Head")).training_code.digest
    lab.set("method.py", "GAIN", 2)
    assert find_plugin(lab.plugins("method.py:Head")).training_code.digest != before


@pytest.mark.parametrize("name", ["asp", "bidist", "cec", "cfscil", "f2m", "fact", "nc-fscil", "savc"])
def test_the_training_of_a_built_in_method_depends_on_nothing_in_the_file_of_its_head(name, monkeypatch):
    before = find_plugin(name)
    head_file = Path(sys.modules[before.cls.__module__].__file__)
    monkeypatch.setattr(sources, "_first_texts", {})
    monkeypatch.setattr(sources, "text_of", lambda _, file: read_code(file) + b"\nEDITED = 1" * (file == head_file))
    after = find_plugin(name)
    assert after.code.digest != before.code.digest
    assert after.training_code.digest == before.training_code.digest


@pytest.mark.parametrize(
    ("name", "changed"), [("_core_digest", lambda: "edited"), ("_version_of", lambda name: [name == "timm"])]
)
def test_the_core_and_the_versions_of_libraries_count(name, changed, monkeypatch):
    monkeypatch.setattr(code, "_version_of", lambda name: [False])
    before = code_of("dino")
    monkeypatch.setattr(code, name, changed)
    assert code_of("dino") != before


@pytest.mark.parametrize(
    "statement",
    [
        "import deep.sizes",
        "from deep import sizes as other",
        "from .deep.sizes import *",
        "from tried.inner import *",
        "from shift_base import Base",
        "import importlib; importlib.import_module('.deep.' + 'sizes', __package__)",
        "try:\n    import deep.sizes\nexcept ImportError:\n    import absent",
    ],
)
def test_each_way_of_importing_is_followed(lab, statement):
    lab.write("shift_base.py", "def Base():\n    from deep.sizes import SIDE")
    lab.write("tried/__init__.py", "try:\n    import deep.sizes\nexcept ImportError:\n    pass")
    lab.write("tried/inner.py", "")
    lab.write("mine.py", statement + FILES["head.py"])
    before = code_of(f"{lab.folder}/mine.py:Head")
    lab.set("deep/sizes.py", "SIDE", 2)
    assert code_of(f"{lab.folder}/mine.py:Head") != before
    lab.set("deep/sizes.py", "SIDE", 4)
    assert code_of(f"{lab.folder}/mine.py:Head") == before


def test_an_import_that_only_a_function_can_find_is_named_and_shares_no_work(lab, log):
    lab.write("mine.py", "def load():\n    sys.path.append('lib')\n    import hidden\n" + FILES["head.py"])
    assert code_of(f"{lab.folder}/mine.py:Head") != code_of(f"{lab.folder}/mine.py:Head")
    assert "to import 'hidden'" in log[-1]
    lab.write("mine.py", "import sys\nsys.path.count('')\ndef load():\n    import hidden\n" + FILES["head.py"])
    assert code_of(f"{lab.folder}/mine.py:Head") == code_of(f"{lab.folder}/mine.py:Head")


def test_the_code_is_the_same_in_another_folder_and_with_other_line_ends(lab, tmp_path):
    here = (
        "from pathlib import Path\nHERE = Path(__file__).parent" + FILES["net.py"] + "    def here(self): return HERE"
    )
    lab.write("net.py", here)
    for name, text in (FILES | {"net.py": here}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, newline="\r\n")
    assert code_of(f"{tmp_path}/net.py:Net") == code_of(f"{lab.folder}/net.py:Net")


@pytest.mark.slow
def test_an_installed_package_counts_by_the_modules_that_each_plugin_needs(lab, monkeypatch):
    lab.write("mine/__init__.py", "from . import registered\nfrom .net import Net\nfrom .head import Head\n")
    lab.write("mine/registered.py", "SCALE = 1\n")
    lab.write("mine/net.py", FILES["net.py"])
    lab.write("mine/head.py", "OFFSET = 1" + FILES["head.py"])
    lab.write("mine-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    points = "[fscil.backbones]\nnet = mine:Net\n[fscil.classifiers]\nhead = mine:Head\n"
    lab.write("mine-1.0.dist-info/entry_points.txt", points)
    monkeypatch.setenv("PYTHONPATH", str(lab.folder))

    def codes_and_encoding():
        flags = [f"--{name}={value}" for name, value in lab.settings.items()]
        result = own_process("run", "--plugins", "net,head", *flags, "--json").json
        return result["config"]["members"][1]["code"], work_of(result)[1]

    first, _ = codes_and_encoding()
    lab.set("mine/head.py", "OFFSET", 2)
    second, encoded = codes_and_encoding()
    assert first != second and not encoded
    lab.set("mine/registered.py", "SCALE", 2)
    assert codes_and_encoding()[1]
    lab.set("deep/sizes.py", "SIDE", 2)
    assert codes_and_encoding()[1]


def test_an_edit_that_python_has_not_loaded_is_named_and_spoils_no_cache(importable, log):
    lab = importable
    net = importlib.import_module("net")
    old = run([net.Net, "np"], **lab.settings)
    lab.set("net.py", "WIDTH", 2)
    assert runs_of(run([net.Net, "np"], **lab.settings)) == runs_of(old)
    assert any("net.py has changed since Python imported it" in line for line in log)

    importlib.reload(net)
    assert runs_of(run([net.Net, "np"], **lab.settings)) != runs_of(old)


def test_a_module_that_was_edited_between_its_import_and_its_first_run_spoils_no_cache(importable):
    lab = importable
    net = importlib.import_module("net")
    lab.set("net.py", "WIDTH", 2)
    stale = run([net.Net, "np"], **lab.settings)
    assert runs_of(run(lab.plugins("net.py:Net", "np"), **lab.settings)) != runs_of(stale)


def test_a_notebook_class_is_cached_until_something_that_it_uses_is_defined_again(lab):
    notebook = {"__name__": "a notebook", "Pixels": Pixels, "nn": nn}
    exec("def pool(): return nn.AvgPool2d(2)", notebook)
    exec("class Net(Pixels):\n    def build(self, *_): return nn.Sequential(pool(), nn.Flatten())", notebook)

    def encodes():
        return work_of(run([notebook["Net"], "np"], **lab.settings))[1]

    assert [encodes(), encodes()] == [True, False]
    exec("def pool(): return nn.MaxPool2d(2)", notebook)
    assert [encodes(), encodes()] == [True, False]


def test_classes_from_one_factory_are_told_apart():
    def make(side):
        class Net(Pixels):
            def build(self, weights, size):
                return nn.Sequential(nn.AvgPool2d(side), nn.Flatten())

        return Net

    assert code_of(make(1)) != code_of(make(2))
