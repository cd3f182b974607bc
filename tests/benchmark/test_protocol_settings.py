"""The settings `train_seed`, `class_order` and `shots`."""

import pytest

from fscil_plugins import FscilError, run
from helpers import Nearest, runs_of, write_digits


@pytest.mark.parametrize("validate", [False, True])
def test_a_train_seed_gives_many_draws_of_shots_for_one_training(lab, validate):
    data = write_digits(lab.folder / "unmarked", {str(digit): digit for digit in range(9)}, 0, 15)
    plugins = lab.plugins("net.py:Net", "shift.py:Shift", "np")
    settings = {"dataset": data, "base": 5, "ways": 2, "shots": 2, "base_shots": 9, "validate": validate}
    settings |= {"draw": "random", "class_order": "random"}
    shared = run(plugins, train_seed=1, seeds=range(4), **settings)
    assert shared["environment"]["trained_backbones"] == 1
    assert len({record["split"] for record in shared["runs"]}) == 4
    assert any("leave out the variation of training" in note for note in shared["notes"])

    separate = run(plugins, seeds=range(4), **settings)
    assert separate["environment"]["trained_backbones"] == 3
    assert runs_of(separate)[1] == runs_of(shared)[1]


def test_a_file_orders_the_classes_and_its_content_counts_as_data(features, tmp_path):
    file = tmp_path / "order.txt"
    results = []
    for order in ("9 1 8 2 7 3 6 4", "1 9 8 2 7 3 4 6"):
        file.write_text(order)
        results.append(run("np", dataset=features, base=4, ways=2, class_order=file))
        assert results[-1]["runs"][0]["class_names"] == order.split()
    assert results[0]["notes"] == ["These classes are in no session: 0, 5."]
    assert all(results[0]["config"][name] != results[1]["config"][name] for name in ("order_digest", "key"))
    with pytest.raises(FscilError, match=r"need 10 classes, and .*order\.txt has 8"):
        run("np", dataset=features, base=8, ways=2, class_order=file)


def test_all_shots_trains_on_every_image(features):
    counts = []

    class Counting(Nearest):
        def on_session(self, session):
            counts.append(session.class_counts().tolist())
            super().on_session(session)

    result = run([Counting], dataset=features, base=6, ways=2, shots="all")
    assert result["config"]["shots"] == "all"
    run([Counting], dataset=features, base=6, ways=2, shots="All", validate=True)
    assert counts == [[30, 30], [30, 30], [20, 20]]
    with pytest.raises(FscilError, match="shots must be a whole number or all, not 'many'"):
        run("np", dataset=features, shots="many")
