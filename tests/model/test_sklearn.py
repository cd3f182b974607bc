import pickle

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fscil_plugins import fit
from fscil_plugins.sklearn import Classifier
from helpers import DIGITS, probabilities

X, Y = DIGITS.data[:300].astype(np.float32), DIGITS.target[:300]
QUERIES = DIGITS.data[300:330].astype(np.float32)


@pytest.mark.slow
@parametrize_with_checks([Classifier(), Classifier("np")])
def test_it_passes_the_librarys_checks(estimator, check):
    check(estimator)


def test_it_answers_as_a_saved_model_does_also_after_pickling():
    expected = [[row[str(digit)] for digit in range(10)] for row in probabilities(fit((X, Y), "ncm"), QUERIES)]
    estimator = Classifier("ncm").fit(X, Y)
    for one in (estimator, pickle.loads(pickle.dumps(estimator))):
        np.testing.assert_allclose(one.predict_proba(QUERIES), expected, atol=1e-5)


def test_partial_fit_takes_new_classes_from_the_first_on():
    names = np.array(list("jihgfedcba"))
    estimator = Classifier()
    for digits in ([0], [1, 2, 3], [3, 4, 5, 6, 7, 8, 9]):
        rows = np.isin(Y, digits)
        estimator.partial_fit(X[rows], names[Y[rows]])
        assert estimator.classes_.tolist() == sorted(names[: max(digits) + 1])
    assert estimator.score(QUERIES, names[DIGITS.target[300:330]]) > 0.85
    assert Classifier().fit(X[Y < 2], Y[Y < 2]).partial_fit(X[Y == 2], Y[Y == 2] * 1.0).classes_.tolist() == [0, 1, 2]
    assert cross_val_score(Classifier("np"), X, Y, cv=2).mean() > 0.8
