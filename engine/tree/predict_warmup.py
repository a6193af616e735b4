"""Compiling the prediction kernels before any request needs them."""

import numpy as np

from engine.tree.forest import EMPTY_FOREST
from engine.tree.predict import Predictor


def warm_prediction() -> None:
    """Compile, or load from the cache, every kernel that a finished forest uses. Each has one signature."""
    Predictor(EMPTY_FOREST, 1).leaves(np.zeros((1, 1), np.float32))
