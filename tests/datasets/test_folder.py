from pathlib import Path

import pytest
from PIL import Image

from sklearn_recog.datasets import load_bsds500, load_image_folder


def test_a_folder_as_people_have_it(tmp_path):
    pictures = [
        "big cat/2.JPG",
        "big cat/10.png",
        "big cat/more/1.png",
        "big cat/subject01.happy",
        "Zoe\u0308/no suffix",
    ]
    for name in [*pictures, "big cat/._2.JPG", ".hidden/1.png", "loose.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (4, 4)).save(tmp_path / name, "PNG")
    for name in (".DS_Store", "Thumbs.db", "notes.txt", "paper.pdf"):
        (tmp_path / "big cat" / name).write_text("no picture")
    (tmp_path / "empty").mkdir()
    (tmp_path / "big cat" / "loop").symlink_to(tmp_path / "big cat")
    X, y = load_image_folder(tmp_path, return_X_y=True)
    assert [Path(path) for path in X] == [tmp_path / name for name in pictures]
    assert y.tolist() == ["big cat"] * 4 + ["Zoë"]


def test_a_damaged_picture_is_not_dropped_silently(tmp_path):
    (tmp_path / "a").mkdir()
    with pytest.raises(ValueError, match="one folder a class"):
        load_image_folder(tmp_path)
    (tmp_path / "a" / "1.png").write_bytes(b"")
    assert len(load_image_folder(tmp_path).data) == 1


def test_bsds500(data):
    X, y = load_bsds500(data / "bsds500", "val", return_X_y=True)
    assert X.shape == y.shape == (100,)
    with Image.open(X[0]) as image:
        assert y[0].shape[1:] == (image.height, image.width)
    assert all(4 <= len(truths) <= 9 for truths in y)
    with pytest.raises(FileNotFoundError, match="images/nothing"):
        load_bsds500(data / "bsds500", "nothing")
