"""The commands take their flags from the one declaration of the settings."""

from importlib import metadata

import pytest

from fscil_plugins._common.settings import SETTINGS, Role, settings_with


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("fscil run", list(SETTINGS)),
        ("fscil grid", settings_with(Role.DATA, Role.COMPUTATION, Role.OTHER)),
        ("fscil data export", [name for name in settings_with(Role.DATA) if name != "dataset"]),
    ],
)
def test_a_command_has_a_flag_for_each_of_its_settings(command, settings, fscil):
    shown = fscil(*command.split()[1:], "--help").out.split()
    assert {"--" + name.replace("_", "-") for name in settings} <= set(shown)


def test_the_help_has_each_setting_as_it_is_declared(fscil):
    shown = " ".join(fscil("run", "--help").out.split())
    assert "--draw fixed|random" in shown
    assert f"--base N {SETTINGS['base'].help}" in shown


def test_a_switch_that_is_not_given_leaves_the_config_its_value(fscil, features, tmp_path):
    (tmp_path / "run.toml").write_text("skip_damaged = true")
    arguments = ["run", "--plugins", "np", "--dataset", features, "--base", 6, "--ways", 2, "--json"]
    assert fscil(*arguments).json["config"]["skip_damaged"] is False
    assert fscil(*arguments, "--skip-damaged").json["config"]["skip_damaged"] is True
    assert fscil(*arguments, "--config", tmp_path / "run.toml").json["config"]["skip_damaged"] is True


def test_the_version_is_the_packages(fscil):
    assert fscil("--version") == (0, f"fscil {metadata.version('fscil-plugins')}\n", "")
