"""A program written against a release keeps working. Each `files/interface-COMMIT.json` lists what one release had."""

import json

import pytest

import public_interface
from helpers import REPOSITORY

RELEASES = sorted((REPOSITORY / "tests/files").glob("interface-*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def _without_newer_fields(parameters):
    """A default that is a record shows all its fields, also optional ones that an earlier release lacked."""
    return [
        parameter.replace(", whole_if_small=False, round_down=False, whole_if_wider=None, may_flip=True", "")
        for parameter in parameters
    ]


def accepts_the_same_calls(old, new):
    """Whether `new` differs from `old` only by optional parameters, which shift none of the positional ones."""
    old, new = _without_newer_fields(old), _without_newer_fields(new)
    added = [parameter for parameter in new if parameter not in old]
    all_optional = all("=" in parameter or parameter.startswith("*") for parameter in added)
    old_positional = old[: old.index("*")] if "*" in old else [name for name in old if not name.startswith("**")]
    return set(old) <= set(new) and all_optional and new[: len(old_positional)] == old_positional


def test_only_optional_parameters_may_be_added_to_a_signature():
    old = ["data", "top=5", "*", "seed=0"]
    assert accepts_the_same_calls(old, ["data", "top=5", "more=1", "*", "fresh=False", "seed=0"])
    assert not accepts_the_same_calls(old, ["data", "more=1", "top=5", "*", "seed=0"])
    assert not accepts_the_same_calls(old, ["data", "top=5", "*", "seed=0", "required"])
    assert not accepts_the_same_calls(old, ["data", "*", "top=5", "seed=0"])
    assert not accepts_the_same_calls(old, ["data", "top=5", "*", "seed=1"])


def test_released_names_keep_their_signatures(released):
    current = public_interface.python_names()
    for name, parameters in released["python"].items():
        assert name in current
        assert accepts_the_same_calls(parameters, current[name]), name


def test_released_commands_keep_their_flags(released):
    current = public_interface.commands()
    for command, flags in released["commands"].items():
        assert set(flags) <= set(current[command]), command


def test_released_plugins_keep_their_options(released):
    current = public_interface.built_in_plugins()
    for plugin, options in released["plugins"].items():
        assert set(options) <= set(current[plugin]), plugin
