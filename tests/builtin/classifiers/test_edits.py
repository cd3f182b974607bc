"""Adding shots to a class and removing a class, against a head that was taught the edited data from the start."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from builtin.seeded_features import BASE, NOVEL, QUERIES, SESSIONS, as_tensor, logits_of, teach
from fscil_builtin.classifiers.fecam import FeCam
from fscil_builtin.classifiers.gat import GraphAttention
from fscil_builtin.classifiers.ln import LightweightNetwork
from fscil_builtin.classifiers.ncm import NearestClassMean
from fscil_builtin.classifiers.normalized import NormalizedPrototypes
from fscil_builtin.classifiers.proto import Prototypes
from fscil_builtin.classifiers.sgd import LinearHead
from fscil_builtin.classifiers.teen import Teen
from fscil_builtin.classifiers.whitened import Whitened
from fscil_builtin.methods.cec import Cec
from fscil_builtin.methods.fact import Fact
from fscil_plugins import FscilError

BASE_LABEL = len(BASE) - 1
NOVEL_LABEL = len(BASE)
MORE_SHOTS = QUERIES[:4]

NEW_HEAD = {
    "proto": Prototypes,
    "np": NormalizedPrototypes,
    "ncm": NearestClassMean,
    "unbalanced ncm": lambda: NearestClassMean(shots=0),
    "teen": Teen,
    "fecam": lambda: FeCam(shrinkage=1),
    "calibrated fecam": lambda: FeCam(shrinkage=1, calibrated=True),
    "whitened": Whitened,
    "gat": lambda: GraphAttention(episodes=3, lr=0.01),
    "ln": lambda: LightweightNetwork(steps=5, session_steps=5),
    "sgd": lambda: LinearHead(base_steps=5, steps=5),
}


def taught(name, sessions=SESSIONS):
    return teach(NEW_HEAD[name](), sessions)


def sessions_with_more_shots(label):
    classes = BASE + NOVEL
    classes[label] = np.concatenate([classes[label], MORE_SHOTS])
    return [classes[: len(BASE)], classes[len(BASE) :]]


def sessions_without(label):
    base = [features for index, features in enumerate(BASE) if index != label]
    novel = [features for index, features in enumerate(NOVEL, start=len(BASE)) if index != label]
    return [base, novel]


def assert_same_logits(head, other_head):
    assert_allclose(logits_of(head), logits_of(other_head), atol=1e-3)


@pytest.mark.parametrize("name", ["proto", "np", "ncm", "teen", "whitened", "gat"])
def test_adding_shots_to_a_novel_class_is_exact(name):
    head = taught(name)
    assert head.add_shots(NOVEL_LABEL, as_tensor(MORE_SHOTS)) is None
    assert_same_logits(head, taught(name, sessions_with_more_shots(NOVEL_LABEL)))


@pytest.mark.parametrize("name", ["proto", "np", "unbalanced ncm", "teen"])
def test_adding_shots_to_a_base_class_is_exact_for_plain_means(name):
    head = taught(name)
    assert head.add_shots(BASE_LABEL, as_tensor(MORE_SHOTS)) is None
    assert_same_logits(head, taught(name, sessions_with_more_shots(BASE_LABEL)))


def test_whitened_adds_shots_to_a_base_class_exactly_but_for_its_settings():
    head = taught("whitened")
    assert "settings stay" in head.add_shots(BASE_LABEL, as_tensor(MORE_SHOTS))
    assert_same_logits(head, taught("whitened", sessions_with_more_shots(BASE_LABEL)))


def test_gat_says_that_shots_of_a_base_class_do_not_retrain_its_attention():
    assert "attention stays" in taught("gat").add_shots(BASE_LABEL, as_tensor(MORE_SHOTS))


def test_ncm_refuses_shots_for_a_balanced_base_prototype():
    with pytest.raises(FscilError, match="Fit the model again"):
        taught("ncm").add_shots(BASE_LABEL, as_tensor(MORE_SHOTS))


def test_trained_base_weights_refuse_shots_but_can_be_removed():
    head = teach(Prototypes(base="trained"), exports={"head": as_tensor(QUERIES[: len(BASE)])})
    with pytest.raises(FscilError, match="Fit the model again"):
        head.add_shots(BASE_LABEL, as_tensor(MORE_SHOTS))

    expected = np.delete(logits_of(head), BASE_LABEL, axis=1)
    assert "trained together" in head.remove_class(BASE_LABEL)
    assert_allclose(logits_of(head), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["proto", "np", "ncm", "teen", "fecam", "whitened", "gat"])
def test_removing_a_novel_class_is_exact(name):
    head = taught(name)
    assert head.remove_class(NOVEL_LABEL) is None
    assert_same_logits(head, taught(name, sessions_without(NOVEL_LABEL)))


@pytest.mark.parametrize("name", ["proto", "np", "ncm", "teen", "fecam"])
def test_removing_a_base_class_is_exact_where_no_statistic_is_pooled(name):
    head = taught(name)
    assert head.remove_class(BASE_LABEL) is None
    assert_same_logits(head, taught(name, sessions_without(BASE_LABEL)))


@pytest.mark.parametrize("name", ["proto", "teen", "whitened"])
def test_later_edits_follow_the_labels_that_a_removal_moved(name):
    head = taught(name)
    head.remove_class(NOVEL_LABEL)
    head.remove_class(NOVEL_LABEL)
    head.add_shots(NOVEL_LABEL, as_tensor(MORE_SHOTS))
    assert_same_logits(head, taught(name, [BASE, [np.concatenate([NOVEL[2], MORE_SHOTS]), NOVEL[3]]]))


@pytest.mark.parametrize("name", ["ln", "sgd", "calibrated fecam"])
def test_an_inexact_removal_says_so_and_keeps_the_other_logits(name):
    head = taught(name)
    expected = np.delete(logits_of(head), BASE_LABEL, axis=1)
    assert head.remove_class(BASE_LABEL)
    assert_allclose(logits_of(head), expected, atol=1e-3)


def test_gat_says_that_removing_a_base_class_does_not_retrain_its_attention():
    assert "attention stays" in taught("gat").remove_class(BASE_LABEL)


def test_whitened_removes_a_base_class_exactly_if_all_base_classes_scatter_alike():
    # Flipping signs moves the mean and keeps the norms. The scatter lies in the dimensions that are not flipped.
    shape = np.hstack([np.ones((10, 3)), np.random.default_rng(0).normal(size=(10, 9))])
    shape[:, 3:] /= np.linalg.norm(shape[:, 3:], axis=1, keepdims=True)
    signs = [(1, 1, 1), (1, -1, 1), (-1, 1, 1), (1, 1, -1)]
    base = [shape * np.concatenate([flips, np.ones(9)]) for flips in signs]

    head = taught("whitened", [base, NOVEL])
    assert "pooled covariance" in head.remove_class(0)
    assert_same_logits(head, taught("whitened", [base[1:], NOVEL]))


def test_whitened_keeps_its_last_base_class():
    head = taught("whitened", [BASE[:2], NOVEL])
    head.remove_class(0)
    with pytest.raises(FscilError, match="last base class"):
        head.remove_class(0)


@pytest.mark.parametrize("method", [Cec, Fact])
def test_a_method_says_that_editing_a_base_class_does_not_retrain_it(method):
    head = teach(method())
    assert head.add_shots(NOVEL_LABEL, as_tensor(MORE_SHOTS)) is None
    assert head.remove_class(NOVEL_LABEL) is None
    assert "base session trained" in head.add_shots(BASE_LABEL, as_tensor(MORE_SHOTS))
    assert "base session trained" in head.remove_class(len(BASE) - 1)
