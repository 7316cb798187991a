"""The single-scale protocol of the UIUC cars."""

from harness import data_folder

from sklearn_recog.datasets import load_uiuc_cars
from sklearn_recog.metrics import recall_at_equal_precision


def load(subset):
    """Paths, with "car" or "background" for "train" and with boxes for "test"."""
    return load_uiuc_cars(data_folder() / "uiuc_cars", subset, return_X_y=True)


def percent_recall(model, **options):
    """Percent recall at equal precision of ``model.detect(scenes, **options)``."""
    scenes, boxes = load("test")
    detections = model.detect(scenes, **options)
    return 100 * recall_at_equal_precision(boxes, detections, match="ellipse")
