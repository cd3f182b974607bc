"""A training's curve reaches the result, the report and TensorBoard."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from builtin.short_trainings import short_run


def test_each_stage_has_its_curve_also_from_the_cache(folder, cache, tmp_path):
    options = {"resnet20.size": 8, "cec.meta_epochs": 1}
    first = short_run("cec", dataset=folder, options=options, base_shots=3)
    curve = first["runs"][0]["training"]["cec"]
    assert [(row["stage"], row["epoch"]) for row in curve] == [("base", 1), ("base", 2), ("pseudo-incremental", 1)]

    options["tensorboard.folder"] = tmp_path / "runs"
    cached = short_run("cec", "tensorboard", folder, options, base_shots=3, out=tmp_path / "out")
    assert cached["environment"]["trained_backbones"] == 0
    assert cached["runs"][0]["training"] == {"cec": curve}

    events = EventAccumulator(str(next((tmp_path / "runs").glob("*/seed0")))).Reload()
    for figure in ("loss", "accuracy", "learning_rate"):
        points = events.Scalars(f"training/cec/base/{figure}")
        assert [point.step for point in points] == [1, 2]
        assert [point.value for point in points] == pytest.approx([row[figure] for row in curve[:2]])
    assert (tmp_path / "out/figures/1-training.pdf").exists()
    assert "accuracy on its own batches" in (tmp_path / "out/report.html").read_text()
