import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyRegressor

from sklearn_recog.metrics import make_pcp_scorer, pck_score, pck_scorer, pcp_score

TRUTH = np.array([[(0, 0), (40, 0), (100, 30)], [(0, 0), (0, 10), (5, 20)]], float)
FOUND = TRUTH + np.array([[(6, 8), (0, 11), (0, 0)], [(0, 0), (0, 2), (6, 0)]])
LIMBS = [(0, 1), (1, 2)]


def test_pck_is_relative_to_the_longer_side_and_includes_the_limit():
    assert pck_score(TRUTH, FOUND) == 4 / 6
    assert_array_equal(pck_score(TRUTH, FOUND, average=False), [1, 0.5, 0.5])
    assert pck_score(TRUTH, FOUND, threshold=0.2) == 5 / 6
    assert pck_score(TRUTH, FOUND, sizes=[10, 60]) == 4 / 6
    assert pck_score(TRUTH, FOUND, sizes=10) == 2 / 6


def test_unmarked_joints_do_not_count_and_missing_predictions_are_wrong():
    truth, found = TRUTH.copy(), TRUTH.copy()
    truth[:, 1, 0], found[0, 0] = np.nan, np.nan
    assert pck_score(truth, found) == 3 / 4
    assert_array_equal(pck_score(truth, found, average=False), [0.5, np.nan, 1])
    truth[0, 2] = np.nan  # a lone joint has no box
    assert pck_score(truth, found) == 1


def test_pcp_needs_both_ends():
    assert pcp_score(TRUTH, FOUND, limbs=LIMBS) == 3 / 4
    assert_array_equal(pcp_score(TRUTH, FOUND, limbs=LIMBS, average=False), [1, 0.5])
    truth = TRUTH.copy()
    truth[1, 2] = np.nan
    assert pcp_score(truth, FOUND, limbs=LIMBS) == 1


def test_tables_series_and_scorers_agree():
    flat = TRUTH.reshape(2, 6)
    assert pck_score(pd.DataFrame(flat), pd.Series(list(FOUND))) == 4 / 6
    model = DummyRegressor(strategy="constant", constant=flat[0]).fit(flat, flat)
    assert pck_scorer(model, flat, TRUTH) == 4 / 6
    assert make_pcp_scorer(LIMBS)(model, flat, TRUTH) == 1 / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pck_score(TRUTH, FOUND[:1]), "inconsistent numbers"),
        (lambda: pck_score(TRUTH, FOUND[:, :2]), "3 joints an image"),
        (lambda: pck_score(TRUTH[0], FOUND[0]), "too few marked"),
        (lambda: pck_score(TRUTH * np.nan, FOUND), "too few marked"),
        (lambda: pck_score(TRUTH, FOUND, sizes=[1, 2, 3]), "sizes"),
        (lambda: pck_score(TRUTH, FOUND, threshold=-1), "threshold"),
        (lambda: pcp_score(TRUTH, FOUND, limbs=[(0, 3)]), "limbs must be pairs"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
