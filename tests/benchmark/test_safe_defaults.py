"""What would give a wrong figure is refused, or done right without being asked."""

import shutil

import pytest

from fscil_plugins import FscilError, fit, run
from helpers import Nearest, Pixels, copy_of, digit_features, digit_images, write_digits

SIZES = {"base": 4, "ways": 2}
TRAINING = {"cosine.epochs": 1, "resnet20.size": 8}


def with_leaks(folder, target, count):
    copy = copy_of(folder, target)
    for file in sorted((copy / "train/digit 0").iterdir())[:count]:
        shutil.copyfile(file, copy / "test/digit 0" / f"copy {file.name}")
    return copy


def test_many_test_images_among_the_training_images_are_refused_before_any_work(folder, tmp_path, cache):
    with pytest.raises(FscilError, match="2 of the 38 test images are among the training images: test/digit 0/copy"):
        run([Pixels, "np"], dataset=with_leaks(folder, tmp_path / "data", 2), **SIZES)
    assert not (cache / "features").exists()


def test_a_few_are_named_under_every_table(fscil, folder, tmp_path, no_figures):
    data = with_leaks(folder, tmp_path / "data", 1)
    note = "test images is among the training images"
    assert note in str(run([Pixels, "np"], dataset=data, out=tmp_path / "out", **SIZES))
    assert note in fscil("report", tmp_path / "out").out
    for file in ("tables.md", "tables.tex", "report.html"):
        assert (tmp_path / "out" / file).read_text().count(note) >= 2


def test_tables_say_that_ncm_keeps_five_images_of_a_base_class(features, tmp_path, no_figures):
    run("ncm", dataset=features, base=6, ways=2, out=tmp_path)
    assert (tmp_path / "tables.tex").read_text().count("keeps only the 5 most central images") == 3
    assert not run("ncm", dataset=features, base=6, ways=2, options={"ncm.shots": 0})["caveats"]


def test_without_a_test_part_the_validation_part_is_tested_on(folder, tmp_path):
    copy = copy_of(folder, tmp_path / "data")
    (copy / "test").rename(copy / "val")
    results = [run([Pixels, "np"], dataset=data, **SIZES) for data in (folder, copy)]
    assert results[0]["runs"][0]["confusion"] == results[1]["runs"][0]["confusion"]
    assert "those of val/" in results[1]["notes"][0]


def test_numbered_classes_go_in_the_order_of_their_numbers(tmp_path):
    names = ["2", "09", "10", "100"]
    write_digits(tmp_path / "data", dict(zip(names, range(4), strict=True)), 0, 2)
    rows = [f"{file.relative_to(tmp_path)},{file.parent.name}" for file in tmp_path.glob("data/*/*")]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    in_memory = {name: digit_images(digit, 0, 2) for digit, name in enumerate(names)}
    for data in (tmp_path / "data", tmp_path / "labels.csv", in_memory):
        assert fit(data, [Pixels, "np"]).classes == names


def test_files_that_are_left_out_are_named_in_the_result(folder, tmp_path):
    copy = copy_of(folder, tmp_path / "data")
    (copy / "train/digit 1/scan.raw").write_text("")
    (copy / "train/digit 9.zip").write_text("")
    notes = " ".join(run([Pixels, "np"], dataset=copy, **SIZES)["notes"])
    assert "scan.raw" in notes and "digit 9.zip" in notes


def test_a_checkpoint_is_not_tested_on_the_images_that_it_was_trained_on(folder, tmp_path):
    """Without a test part, each seed holds out other images."""
    settings = {"dataset": folder / "train", **SIZES}
    run("resnet20,cosine,np", options=TRAINING, export_weights=tmp_path / "run.pth", **settings)
    fit(
        {f"digit {digit}": folder / f"train/digit {digit}" for digit in range(4)},
        "resnet20,cosine,np",
        options=TRAINING,
    ).export_weights(tmp_path / "model.pth")

    def run_with(name, seed):
        options = {"checkpoint.file": tmp_path / name, "resnet20.size": 8}
        return run("resnet20,checkpoint,np", options=options, seeds=seed, **settings)

    assert run_with("run.pth", 0)["caveats"] == []
    for name, seed in (("run.pth", 1), ("model.pth", 0)):
        with pytest.raises(FscilError, match="test images are among those that 'checkpoint' was trained on"):
            run_with(name, seed)


@pytest.mark.parametrize("sizes", [{"base": 4, "ways": 1}, {"protocol": "digits"}])
@pytest.mark.parametrize("settings", [{"class_order": "random"}, {"class_order": "random", "train_seed": 5}])
def test_stopping_early_changes_no_earlier_session(features, sizes, settings):
    whole, early = (run("sgd", dataset=features, sessions=count, **sizes, **settings)["runs"][0] for count in (None, 1))
    assert early["sessions"] == whole["sessions"][:2]
    assert early["class_names"] == whole["class_names"][: len(early["class_names"])]


@pytest.mark.parametrize("validate", [False, True])
def test_stopping_a_protocol_early_keeps_its_base_session_and_its_total(data, validate):
    file = data / "features/flowers-resnet18.safetensors"
    totals = []

    class Listens(Nearest):
        def after_base(self, session):
            super().after_base(session)
            totals.append((session.classes, session.total_classes))

        def predict(self, queries):
            return queries.features @ self.means.T

    for count in (None, 1):
        run([Listens], dataset=file, protocol="flowers102", sessions=count, validate=validate)
    assert totals[0] == totals[1]


def test_the_confidence_of_a_vote_is_no_softmax_of_its_counts():
    data = digit_features(), digit_features(start=30, stop=50)
    errors = [
        run(f"np,{name}", dataset=data, base=6, ways=2, metrics="ece")["summary"]["ece"]
        for name in ("vote", "softmax-sum")
    ]
    assert errors[0] == pytest.approx(errors[1], abs=1e-3)
