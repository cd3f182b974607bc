"""The manual's examples run, its generated pages are current, and its links lead somewhere."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fscil_plugins
from helpers import REPOSITORY, read_csv, write_digits

MANUAL = sorted((REPOSITORY / "docs").glob("*.md"))
PAPER = REPOSITORY / "docs/paper.md"
PAGES = [*MANUAL, *(REPOSITORY / name for name in ("README.md", "CHANGELOG.md", "benchmarks/trials.md"))]


def examples(page):
    blocks = re.findall(
        r"^```(sh|python|toml|latex)(?: (\S+))?\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    return [block for block in blocks if block[1] != "skip"]


@pytest.mark.network
@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in MANUAL if examples(page) and page != PAPER], ids=lambda page: page.name
)
def test_examples_run(page, fscil, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    write_digits(tmp_path / "photos", {"rose": 0, "tulip": 1, "daisy": 2}, 0, 17)
    write_digits(tmp_path / "new", {"lily": 3}, 0, 3)
    write_digits(tmp_path, {"more": 3}, 3, 4)
    follow(page, fscil)


def follow(page, fscil):
    """Run a page's examples in the current folder."""
    for language, name, text in examples(page):
        if name:
            Path(name).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "pdflatex":
                    subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, check=True)
                else:
                    ran = fscil(*arguments)
                    assert (program, ran.code) == ("fscil", 0), ran.err


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex") or not shutil.which("pdftotext"), reason="LaTeX is not installed")
def test_a_new_head_becomes_a_paper(fscil, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cub", "flowers"):
        shutil.copyfile(data / f"features/{name}-resnet18.safetensors", f"{name}.safetensors")
    follow(PAPER, fscil)

    assert not re.search("Overfull|undefined|too large", Path("paper.log").read_text("latin-1"))
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)
    reference = json.loads((data / "features/reference.json").read_text())
    assert re.search(r"CUB-200 +Flowers102", text)
    assert re.search(rf"NoNPC +{reference['cub-resnet18.safetensors']['np']['final']['last']}", text)
    assert re.search(r"CEC \[2\] \(published\) +52.28 +61.33", text)
    assert re.search(r"method +pull +centre +last", text)
    assert "CEC (published)" in text  # That is the figure's legend.
    differences = read_csv(tmp_path / "results/paper/differences.csv")
    assert {row["minus"] for row in differences} == {"TEEN"}


def test_generated_pages_are_current():
    for path, text in runpy.run_path(REPOSITORY / "docs/generate.py")["pages"]().items():
        assert path.read_text("utf-8") == text, "Run `make docs`."


@pytest.mark.parametrize(
    ("page", "example"),
    [
        ("plugins.md", "example/fscil_simpleshot.py"),
        ("trainers.md", "closer/fscil_closer.py"),
        ("sessions.md", "lora/fscil_lora.py"),
    ],
)
def test_each_tutorial_shows_its_example_package(page, example):
    assert (REPOSITORY / "plugins" / example).read_text() in (REPOSITORY / "docs" / page).read_text("utf-8")


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(fscil_plugins, name).__doc__ for name in fscil_plugins.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
