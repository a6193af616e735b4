"""Compiling the prediction kernels before any request needs them."""

import numpy as np

from engine.tree.explain import Explainer
from engine.tree.forest import EMPTY_FOREST
from engine.tree.predict import Predictor
from engine.tree.predict_blocks import BlockScorer
from engine.tree.predict_rows import as_rows


def warm_prediction() -> None:
    """Compile, or load from the cache, every kernel that a finished forest uses. Each has one signature."""
    predictor, row = Predictor(EMPTY_FOREST, 1), np.zeros((1, 1), np.float32)
    predictor.leaves(row)
    Explainer(predictor, 1).contributions(row)
    BlockScorer(predictor.packed, predictor.conditions).add_margins(as_rows(row, 1), 0, 1, row.copy())
