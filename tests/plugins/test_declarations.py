"""What a plugin may declare about itself: modules as state, and transduction."""

import pytest
import torch
from torch import nn

import internals
from fscil_plugins import Classifier, FscilError, fit, learned, load, run
from fscil_plugins._benchmark import sessions
from fscil_plugins._model import predictions
from fscil_plugins.testing import check_plugin
from helpers import Nearest

FEATURES = {"a": torch.eye(3)[:1], "b": torch.eye(3)[1:2]}


class KeepsAModule(Classifier):
    layer: nn.Linear = learned(build=lambda self, state: nn.Linear(*state["weight"].T.shape))

    def after_base(self, session):
        self.layer = nn.Linear(session.features.shape[1], session.classes, device=session.device)

    def on_session(self, session):
        old_weight = self.layer.weight
        self.after_base(session)
        self.layer.weight.data[: session.known] = old_weight.data

    def predict(self, queries):
        return self.layer(queries.features)


def test_a_module_is_saved_and_built_again(tmp_path):
    check_plugin(KeepsAModule)
    model = fit(FEATURES, [KeepsAModule])
    model.save(tmp_path / "model")
    random_state = torch.get_rng_state()
    loaded = load(tmp_path / "model", plugins=[KeepsAModule])
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not internals.first_classifier(loaded).layer.training
    assert torch.equal(internals.logits(loaded, torch.eye(3)), internals.logits(model, torch.eye(3)))


def test_a_module_that_could_not_be_built_again_is_refused(tmp_path):
    class Undeclared(KeepsAModule):
        layer: nn.Linear = learned()

    with pytest.raises(FscilError, match=r"'layer' holds a module.*learned\(build="):
        fit(FEATURES, [Undeclared]).save(tmp_path / "model")


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_transductive_head_gets_all_queries_at_once_and_its_result_says_so(is_declared, features, monkeypatch):
    sizes = []

    class Centres(Nearest):
        @property
        def transductive(self):
            return is_declared

        def predict(self, queries):
            sizes.append(len(queries.features))
            return (queries.features - queries.features.mean(0)) @ self.means.T

    monkeypatch.setattr(sessions, "_QUERIES_AT_ONCE", 50)
    monkeypatch.setattr(predictions, "_FEATURES_AT_ONCE", 2)
    result = run([Centres], dataset=features, base=6, ways=2)
    assert (len(sizes) == 3) == is_declared
    assert result["runs"][0]["transductive"] == is_declared
    assert any("'Centres' is transductive" in note for note in result["notes"]) == is_declared

    fit(FEATURES, [Centres]).predict(torch.eye(3))
    assert sizes[-1] == (3 if is_declared else 1)
    if is_declared:
        check_plugin(Centres)


def test_a_plugin_that_sets_an_interface_version_loads():
    class Versioned(Nearest):
        interface = 2

    assert fit(FEATURES, [Versioned]).classes == ["a", "b"]
