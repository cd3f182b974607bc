"""The manual's examples run, its generated pages are current, and its links lead somewhere."""

import re
import runpy
import shlex
import sys

import pytest

import fscil_plugins
from helpers import REPOSITORY, read_csv, write_digits

MANUAL = sorted((REPOSITORY / "docs").glob("*.md"))
PAGES = [*MANUAL, *(REPOSITORY / name for name in ("README.md", "CHANGELOG.md", "benchmarks/trials.md"))]


def examples(page):
    blocks = re.findall(
        r"^```(sh|python|toml)(?: (\S+))?\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    return [block for block in blocks if block[1] != "skip"]


@pytest.mark.network
@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in MANUAL if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, fscil, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    write_digits(tmp_path / "photos", {"rose": 0, "tulip": 1, "daisy": 2}, 0, 17)
    write_digits(tmp_path / "new", {"lily": 3}, 0, 3)
    write_digits(tmp_path, {"more": 3}, 3, 4)
    for language, name, text in examples(page):
        if name:
            (tmp_path / name).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                ran = fscil(*arguments)
                assert (program, ran.code) == ("fscil", 0), ran.err
    if page.name == "paper.md":
        check_papers_tables(tmp_path / "results/paper")


def check_papers_tables(folder):
    methods = ["NoNPC", "NCM", "TEEN", "Ours", "Ours, not centred", "Ours, not pulled"]
    assert [row["method"] for row in read_csv(folder / "sessions.csv")] == methods
    assert {row["method"] for row in read_csv(folder / "tuning.csv")} == {"TEEN", "Ours", "Ours, not centred"}
    differences = read_csv(folder / "differences.csv")
    assert [row["method"] for row in differences] == [method for method in methods if method != "TEEN"]
    assert all(0 < float(row["harmonic_p_holm"]) <= 1 for row in differences)


def test_generated_pages_are_current():
    for path, text in runpy.run_path(REPOSITORY / "docs/generate.py")["pages"]().items():
        assert path.read_text("utf-8") == text, "Run `make docs`."


@pytest.mark.parametrize(
    ("page", "example"), [("plugins.md", "example/fscil_simpleshot.py"), ("trainers.md", "closer/fscil_closer.py")]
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
