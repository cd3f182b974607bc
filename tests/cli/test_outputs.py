"""No work is done for an output that can't be written, and none is overwritten unasked."""

import pytest
from matplotlib.figure import Figure

from lab import FILES


@pytest.mark.parametrize("command", ["run", "grid", "fit"])
@pytest.mark.parametrize("out", ["table.txt/out", "taken", "loop/out", "/proc/out"])
def test_an_unwritable_output_is_refused_before_any_work(fscil, lab, cache, monkeypatch, command, out):
    monkeypatch.chdir(lab.folder)
    lab.write("taken/figures", "a file, where a report has a folder")
    (lab.folder / "loop").symlink_to("loop")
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


def test_a_run_that_stops_while_it_draws_leaves_nothing_of_an_earlier_report(fscil, features, tmp_path, monkeypatch):
    def stop(figure, file, **options):
        file.write_bytes(b"half")
        raise KeyboardInterrupt

    out = tmp_path / "out"
    arguments = ["run", "--plugins", "np", "--dataset", features, "--base", 6, "--ways", 2, "--out", out]
    assert fscil(*arguments).code == 0
    monkeypatch.setattr(Figure, "savefig", stop)
    fscil(*arguments)
    left = {file.name for file in out.rglob("[!.]*.*")}
    assert left == {"result.json", "predictions.csv", "command.txt", "requirements.txt"}


def test_a_failed_check_shows_where_under_fscil_debug(fscil, lab, monkeypatch):
    lab.write("norms.py", "POWER = 'two'")
    assert "Traceback" not in fscil("plugins", "check", lab.plugins("head.py:Head")).err
    monkeypatch.setenv("FSCIL_DEBUG", "1")
    assert 'head.py", line 13, in predict' in fscil("plugins", "check", lab.plugins("head.py:Head")).err


def test_a_folder_in_the_place_of_a_result_is_refused_before_any_work(fscil, features, tmp_path):
    (tmp_path / "out/result.json").mkdir(parents=True)
    assert fscil("run", "--dataset", features, "--out", tmp_path / "out").refused("It is a folder")
