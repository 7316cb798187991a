from pathlib import Path

import pytest
from PIL import Image

from sklearn_recog.datasets import load_uiuc_cars


@pytest.fixture
def root(tmp_path):
    layout = {"Train": ["pos-0", "neg-0"], "Test": ["test-10", "test-2"]}
    for subset, names in layout.items():
        folder = tmp_path / "CarData" / f"{subset}Images"
        folder.mkdir(parents=True)
        for name in names:
            Image.new("L", (100, 40)).save(folder / f"{name}.pgm")
    (folder.parent / "trueLocations.txt").write_text("2: (5,-10) (6,92)\n\n10: (1,2)\n")
    return tmp_path


def test_publishers_layout(root):
    X, y = load_uiuc_cars(root, return_X_y=True)
    labels = {Path(path).stem: label for path, label in zip(X, y, strict=True)}
    assert labels == {"pos-0": "car", "neg-0": "background"}
    scenes = load_uiuc_cars(root / "CarData", "test")
    assert [Path(path).stem for path in scenes.data] == ["test-2", "test-10"]
    assert scenes.target[0].tolist() == [[5, -10, 45, 90], [6, 92, 46, 192]]
    assert scenes.target[1].tolist() == [[1, 2, 41, 102]]


def test_errors_name_the_cause(root):
    with pytest.raises(ValueError, match="subset"):
        load_uiuc_cars(root, "val")
    with pytest.raises(FileNotFoundError, match="TrainImages"):
        load_uiuc_cars(root / "elsewhere")
    (root / "CarData" / "trueLocations.txt").write_text("2: (5,5)")
    with pytest.raises(ValueError, match="test-10"):
        load_uiuc_cars(root, "test")


def test_published_counts(data):
    y = load_uiuc_cars(data / "uiuc_cars").target
    assert ((y == "car").sum(), len(y)) == (550, 1050)
    boxes = load_uiuc_cars(data / "uiuc_cars", "test").target
    assert (len(boxes), sum(map(len, boxes))) == (170, 200)
