"""scikit-learn's own checks, on every estimator as constructed with no arguments."""

import pytest
from problems import ESTIMATORS
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import sklearn_recog

# Only checks whose `y` cannot be the estimator's target may be listed.
EXPECTED_FAILURES = {}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_check_estimator(name):
    estimator = getattr(sklearn_recog, name)()
    tags = get_tags(estimator)
    assert tags.input_tags.two_d_array
    assert not (tags._skip_test or tags.no_validation or tags.non_deterministic)
    results = check_estimator(
        estimator,
        expected_failed_checks=EXPECTED_FAILURES.get(name),
        on_fail=None,
        on_skip=None,
    )
    failures = [
        f"{result['check_name']}: {result['exception']!r:.300}"
        for result in results
        if result["status"] == "failed"
    ]
    assert not failures, "\n".join(failures)
    assert len(results) >= 40
