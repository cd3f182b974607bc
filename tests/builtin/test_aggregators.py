import pytest
import torch

from fscil_builtin.aggregators.logit_sum import LogitSum
from fscil_builtin.aggregators.softmax_sum import SoftmaxSum
from fscil_builtin.aggregators.vote import Vote
from fscil_plugins import run

# Each aggregator picks another class from these probabilities.
DISPUTED = {"a": [0.9, 0.1, 1e-6], "b": [0.3, 0.3, 0.4], "c": [1e-6, 0.45, 0.55]}


def scores_of(aggregator, probabilities):
    """Aggregate one image's probabilities. Its logits are shifted, so that they need a softmax."""
    logits = {alias: torch.tensor([row]).log() + 3 for alias, row in probabilities.items()}
    return aggregator.aggregate(logits)[0]


def test_softmax_sum_adds_the_probabilities():
    scores = scores_of(SoftmaxSum(), DISPUTED)
    assert scores.exp().tolist() == pytest.approx([1.2, 0.85, 0.95], abs=1e-4)
    assert scores.argmax() == 0


def test_softmax_sum_of_one_classifier_gives_its_log_probabilities():
    assert scores_of(SoftmaxSum(), {"a": [0.2, 0.8]}).exp().tolist() == pytest.approx([0.2, 0.8], abs=1e-5)


def test_logit_sum_multiplies_the_probabilities():
    scores = scores_of(LogitSum(), DISPUTED)
    products = torch.tensor(list(DISPUTED.values())).prod(0)
    torch.testing.assert_close(scores.softmax(0), products / products.sum())
    assert scores.argmax() == 1


def test_vote_follows_the_majority():
    assert scores_of(Vote(), DISPUTED).argmax() == 2


def test_vote_breaks_a_tie_by_the_mean_probability():
    assert scores_of(Vote(), {"a": [0.6, 0.4], "b": [0.1, 0.9]}).argmax() == 1


def test_a_high_temperature_silences_a_classifier(features):
    def summary(plugins, options=None):
        return run(plugins, dataset=features, base=6, ways=2, options=options)["summary"]

    assert summary("proto,ncm") != summary("ncm")
    assert summary("proto,ncm", {"proto.temperature": 1e9}) == summary("ncm")
