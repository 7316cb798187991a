"""Every public estimator through every interface; threads, memory and start-up."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from copy import deepcopy
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from harness import hog_seconds, print_table, seconds
from PIL import Image
from skimage import data, segmentation
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

# The small problems of the test suite give each estimator a fitted model.
sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from problems import ESTIMATORS, fitted, problem, unfitted

NAMES = os.environ.get("ESTIMATORS", "").split() or ESTIMATORS


def photograph(width, height):
    """A mosaic of photographs, so that detail stays as dense at every size."""
    tiles = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
    mosaic = np.hstack([tile[:300, :450] for tile in tiles])
    mosaic = np.vstack([mosaic, mosaic[::-1, ::-1]])
    repeats = (height // 600 + 2, width // 1800 + 2, 1)
    return np.tile(mosaic, repeats)[100 : 100 + height, 200 : 200 + width].copy()


def method_of(model):
    return model.predict if hasattr(model, "predict") else model.transform


def peer_of(name):
    """A library that does the same job on one colour image, if there is one."""
    import cv2

    return {
        "FelzenszwalbSegmenter": ("scikit-image", segmentation.felzenszwalb),
        "MeanShiftSegmenter": (
            "OpenCV",
            partial(cv2.pyrMeanShiftFiltering, sp=7, sr=16, maxLevel=0),
        ),
    }.get(name)


def _interfaces(title, image, n_images, repeat):
    time = partial(seconds, repeat=repeat, warm=False)
    hog = hog_seconds([image], repeat=repeat)

    def row(name, paths):
        model, images = fitted(name), [image] * n_images
        apply = method_of(model)
        apply([image if n_images > 1 else photograph(960, 640)])
        calls = [
            partial(apply, images),
            partial(apply, np.array(images)),
            partial(apply, paths),
            partial(method_of(make_pipeline(model)), images),
        ]
        times = [time(call) / n_images for call in calls]
        times.append(time(partial(apply, [image])) if n_images > 1 else times[0])
        peer, run = peer_of(name) or ("", None)
        ratio = f"{time(partial(run, image)) / times[0]:.1f}x {peer}" if run else ""
        return (
            name,
            *(f"{1e3 * t:.{2 if t < 0.01 else 0}f}" for t in times),
            f"{times[0] / hog:.2f}",
            ratio,
        )

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.jpg")
        Image.fromarray(image).save(path, quality=90)
        print_table(
            f"{title}: ms an image (one HOG: {1e3 * hog:.2f} ms)",
            [
                "",
                "list",
                "stack",
                "JPEG paths",
                "Pipeline",
                "one image",
                "HOGs",
                "peer",
            ],
            (row(name, [path] * n_images) for name in NAMES),
        )


def small():
    _interfaces("32x32", photograph(32, 32), 20, 2)


def medium():
    _interfaces("481x321", photograph(481, 321), 2, 1)


def large():
    _interfaces("12 megapixels", photograph(4000, 3000), 1, 1)


def threads():
    image = photograph(481, 321)

    def row(name):
        model = deepcopy(fitted(name))
        apply = method_of(model)
        count = 2 * int(np.clip(0.4 / seconds(partial(apply, [image]), 1), 2, 400))
        one = seconds(partial(apply, [image] * count), 1, warm=False)
        model.set_params(n_jobs=2)
        two = seconds(partial(apply, [image] * count), 1, warm=False)
        return name, count, f"{one / two:.2f}x"

    print_table("Two threads at 481x321", ["", "images", "gain"], map(row, NAMES))


def sizes():
    images = [photograph(2000, 1500), photograph(6000, 4000)]

    def row(name):
        apply = method_of(fitted(name))
        apply([photograph(96, 64)])
        costs = [_cost(partial(apply, [image])) for image in images]
        return name, *(f"{time:.2f} s, {peak:.0f} MB" for time, peak in costs)

    header = ["", "3 megapixels", "24 megapixels"]
    print_table("Time and peak memory of one image", header, map(row, NAMES))


def _cost(function):
    """Seconds and peak megabytes; numpy and numba both report to tracemalloc."""
    tracemalloc.start()
    elapsed = seconds(function, 1, warm=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return elapsed, peak / 1e6


def paths():
    def row(name, path):
        apply = fitted(name).predict
        apply([path])
        return name, *(
            f"{_cost(partial(apply, [path] * n))[1]:.1f}" for n in (1000, 10_000)
        )

    names = ["EigenfaceClassifier", "ConstellationModel", "PictorialStructureDetector"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.png")
        Image.fromarray(photograph(64, 64)).save(path)
        header = ["", "1,000 paths", "10,000 paths"]
        print_table("Peak MB of predict", header, (row(n, path) for n in names))


def search():
    def row(name):
        X, y = problem(name)[:2]
        folds = [(np.arange(len(X)), np.arange(2))] * 2

        def score(model, X, y=None):
            return len(method_of(model)(X))

        def by_hand():
            for _ in folds:
                score(clone(unfitted(name)).fit(X, y), X[:2])

        grid = GridSearchCV(unfitted(name), {}, scoring=score, cv=folds, refit=False)
        method_of(fitted(name))(X[:2])
        times = [seconds(f, 1, warm=False) for f in (by_hand, partial(grid.fit, X, y))]
        return name, *(f"{1e3 * time:.0f}" for time in times)

    header = ["", "plain loop", "GridSearchCV"]
    print_table("Two fits and scores of a small problem: ms", header, map(row, NAMES))


FIRST_RESULT = """
import sys, time, joblib, sklearn.base
X, y = joblib.load(sys.argv[2])
start = time.perf_counter()
import sklearn_recog
model = joblib.load(sys.argv[1])
if sys.argv[3] == "fit":
    model = sklearn.base.clone(model).fit(X, y)
(model.predict if hasattr(model, "predict") else model.transform)(X[:1])
print(time.perf_counter() - start)
"""


def start():
    def row(name):
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, "model"), Path(folder, "data")]
            joblib.dump(fitted(name), files[0])
            joblib.dump(tuple(problem(name)[:2]), files[1])
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            command = [sys.executable, "-c", FIRST_RESULT, *files]
            times = [
                float(subprocess.check_output([*command, mode], env=environment))
                for mode in ("fit", "load")
            ]
        return name, *(f"{time:.2f}" for time in times)

    header = ["", "cold cache: fit and predict", "warm cache: load and predict"]
    title = "Seconds to the first result, beyond importing scikit-learn"
    print_table(title, header, map(row, NAMES))


TABLES = [small, medium, large, search, threads, sizes, paths, start]
