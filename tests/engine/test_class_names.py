"""What plugins learn about the classes beyond their labels."""

import pytest
import torch

from fscil_plugins import FscilError, Trainer, fit, run
from helpers import Nearest, Pixels, digit_images

TRAINER = """
from fscil_plugins import Trainer

class Mine(Trainer):
    def train_base(self, training):
        training.record_epoch(1, {loss})
"""

COUNTING_TRAINER = """
import torch
from fscil_plugins import Trainer, learned

class Counts(Trainer):
    exports = ("classes",)
    classes: torch.Tensor = learned()

    def train_base(self, training):
        self.classes = torch.tensor(training.total_classes)
"""


def digits(names, start=0, stop=4):
    return {name: digit_images(digit, start, stop) for digit, name in enumerate(names)}


def test_a_benchmark_gives_the_names_so_far_in_its_own_order(folder, cache):
    seen = []

    class Trains(Trainer):
        def train_base(self, training):
            seen.append((training.class_names, training.total_classes))

    class Listens(Nearest):
        def on_session(self, session):
            super().on_session(session)
            seen.append((session.class_names, session.total_classes))

    result = run([Pixels, Trains, Listens], dataset=folder, base=3, ways=1, sessions=2, class_order="random", seeds=[1])
    names = tuple(result["runs"][0]["class_names"])
    assert names != tuple(sorted(names))
    assert seen == [(names[:3], 5), (names[:4], 5), (names, 5)]


@pytest.mark.parametrize(
    ("reads", "for_other_names", "for_more_sessions"),
    [("reads = ()", 0, 0), ("reads = ['class_names']", 1, 0), ("reads = ['total_classes']", 0, 1), ("", 1, 1)],
)
def test_a_trainer_trains_again_for_others_unless_it_declares_that_it_does_not_read_them(
    reads, for_other_names, for_more_sessions, cache, tmp_path
):
    (tmp_path / "mine.py").write_text(TRAINER.format(loss=1) + f"    {reads}")

    def trainings(names, sessions):
        data = digits(names), digits(names, 4, 6)
        result = run(
            [Pixels, f"{tmp_path}/mine.py:Mine", "np"], dataset=data, base=2, ways=1, shots=2, sessions=sessions
        )
        return result["environment"]["trained_backbones"]

    assert trainings("abcd", 1) == 1
    assert trainings("wxyz", 1) == for_other_names
    assert trainings("abcd", 2) == for_more_sessions


def test_a_second_trainer_trains_again_when_the_first_one_leaves_another_network(cache, tmp_path):
    (tmp_path / "first.py").write_text(COUNTING_TRAINER)
    (tmp_path / "second.py").write_text(TRAINER.format(loss='training.exports["classes"]'))
    plugins = [Pixels, f"{tmp_path}/first.py:Counts", f"{tmp_path}/second.py:Mine", "np"]
    for sessions in (1, 2):
        data = digits("abcd"), digits("abcd", 4, 6)
        result = run(plugins, dataset=data, base=2, ways=1, shots=2, sessions=sessions)
        assert result["runs"][0]["training"]["Mine"][0]["loss"] == 2 + sessions


def test_calibration_keeps_each_name_with_its_features():
    class KnowsTheNames(Nearest):
        def after_base(self, session):
            super().after_base(session)
            assert session.total_classes is None
            assert [int(name) for name in session.class_names] == self.means.argmax(1).tolist()
            orders.add(session.class_names)

    orders = set()
    noise = 0.5 * torch.rand(6, 10, 6, generator=torch.Generator().manual_seed(0))
    fit({str(label): torch.eye(6)[label] + noise[label] for label in range(6)}, [KnowsTheNames])
    assert len(orders) > 2


def test_a_head_learns_of_a_rename_and_may_refuse_it():
    class Renames(Nearest):
        def after_base(self, session):
            super().after_base(session)
            if "bad" in session.class_names:
                raise FscilError("No.")
            if "c" in session.class_names:
                self.means[session.class_names.index("c")] = -1

    model = fit({"a": torch.eye(2)[:1], "b": torch.eye(2)[1:]}, [Renames])
    query = torch.tensor([[0.1, 1]])
    with pytest.raises(FscilError, match="No"):
        model.rename("b", "bad")
    assert model.predict(query)[0].label == "b"

    model.rename("b", "c")
    assert model.classes == ["a", "c"]
    assert model.predict(query)[0].label == "a"
