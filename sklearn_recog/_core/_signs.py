"""Deterministic signs for eigenvectors."""

import numpy as np


def peak_signs(vectors: np.ndarray) -> np.ndarray:
    """The sign of each row's entry of largest magnitude."""
    return np.sign(vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)])
