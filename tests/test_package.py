"""What the package consists of."""

import sys
import zipfile

from helpers import REPOSITORY, build_wheel, own_process


def test_the_wheel_holds_three_packages_and_their_data(tmp_path):
    names = zipfile.ZipFile(build_wheel(tmp_path)).namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {
        "fscil_plugins",
        "fscil_registry",
        "fscil_builtin",
    }
    assert {"fscil_plugins/_results/page.html", "fscil_builtin/studies/nonpc-logits.toml"} <= set(names)


def test_no_private_module_lies_flat_in_the_core():
    modules = {file.stem for file in (REPOSITORY / "fscil_plugins").glob("*.py")}
    assert modules == {"__init__", "__main__", "hookspecs", "sklearn", "testing"}


def test_each_package_of_the_core_has_its_folder_of_tests():
    for package in (REPOSITORY / "fscil_plugins").glob("*/__init__.py"):
        assert list((REPOSITORY / "tests" / package.parent.name.removeprefix("_")).glob("test_*.py")), package


def test_the_telemetry_of_onnx_runtime_is_off_unless_the_user_has_chosen(monkeypatch):
    program = [sys.executable, "-c", "import fscil_plugins, os; print(os.environ['ORT_DISABLE_TELEMETRY'])"]
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    assert own_process(command=program).out == "1\n"
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    assert own_process(command=program).out == "0\n"
