"""Scores of segmenters on the validation images of BSDS500."""

from harness import data_folder, print_table

from sklearn_recog.datasets import load_bsds500
from sklearn_recog.metrics import segmentation_summary

MEASURES = {
    "covering": "covering",
    "PRI": "rand_index",
    "VOI": "variation_of_information",
    "boundary F": "boundary_fscore",
}


def validation_set():
    """Paths and human segmentations."""
    return load_bsds500(data_folder() / "bsds500", "val", return_X_y=True)


def print_scores(title, models):
    """Print one row for each of the named, unsupervised `models`."""
    X, y = validation_set()

    def rows():
        for name, model in models.items():
            summary = segmentation_summary(y, [model.fit_predict(X)])
            scores = (summary[key].best_for_dataset for key in MEASURES.values())
            yield name, *(f"{score:.3f}" for score in scores)

    print_table(title, ["segmenter", *MEASURES], rows())
