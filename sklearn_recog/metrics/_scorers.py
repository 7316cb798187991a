"""Scorers for ``scoring=``; higher is always better."""

from sklearn.metrics import make_scorer

from ._equal_error import equal_error_accuracy
from ._regions import (
    probabilistic_rand_index,
    segmentation_covering,
    variation_of_information,
)

covering_scorer = make_scorer(segmentation_covering)
rand_index_scorer = make_scorer(probabilistic_rand_index)
neg_variation_of_information_scorer = make_scorer(
    variation_of_information, greater_is_better=False
)
equal_error_scorer = make_scorer(
    equal_error_accuracy, response_method=("decision_function", "predict_proba")
)
