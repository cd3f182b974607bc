"""No work is done for an output that can't be written, and none is overwritten unasked."""

import pytest

from lab import FILES


@pytest.mark.parametrize("command", ["run", "grid", "fit"])
@pytest.mark.parametrize("out", ["table.txt/out", "taken", "/proc/out"])
def test_an_unwritable_output_is_refused_before_any_work(fscil, lab, cache, monkeypatch, command, out):
    monkeypatch.chdir(lab.folder)
    lab.write("taken/figures", "a file, where a report has a folder")
    lab.write("grid.toml", '[axes]\nplugins = ["net.py:Net,np"]')
    sizes = ["--dataset", "data", "--base", 3, "--ways", 1, "--shots", 2]
    arguments = {
        "run": ["--plugins", "net.py:Net,np", *sizes, "--out", out],
        "grid": ["grid.toml", *sizes, "--out", out],
        "fit": ["data", "--plugins", "net.py:Net,np", "--model", f"{out}/figures/model"],
    }
    assert fscil(command, *arguments[command]).refused(out, "can't be written")
    assert not cache.exists()


def test_a_fit_is_refused_if_its_file_appears_while_it_works(fscil, lab):
    model = lab.folder / "model"
    lab.write("head.py", f"open({str(model)!r}, 'w').write('of another fit')" + FILES["head.py"])
    plugins = lab.plugins("net.py:Net", "head.py:Head")
    assert fscil("fit", lab.folder / "data", "--plugins", plugins, "--model", model).refused("exists")
    assert model.read_text() == "of another fit"


def test_a_failed_check_shows_where_under_fscil_debug(fscil, lab, monkeypatch):
    lab.write("norms.py", "POWER = 'two'")
    assert "Traceback" not in fscil("plugins", "check", lab.plugins("head.py:Head")).err
    monkeypatch.setenv("FSCIL_DEBUG", "1")
    assert 'head.py", line 13, in predict' in fscil("plugins", "check", lab.plugins("head.py:Head")).err
