"""Compiling the linear kernels, or loading them from the cache. Each has one signature."""

import numpy as np

from engine.data.matrix import Examples, Targets
from engine.linear.model import LinearModel
from engine.linear.params import LinearParams
from engine.training import Schedule, train


def warm_linear_prediction() -> None:
    zero, row = np.zeros(1), np.zeros((1, 1), np.float32)
    model = LinearModel(LinearParams(), 0, np.zeros(1, np.int32), row[0], zero, np.zeros((1, 1)), zero, zero)
    model.margins(row)
    model.contributions(row)


def warm_linear_training() -> None:
    features = np.arange(8, dtype=np.float32).reshape(4, 2)
    examples = Examples(features, Targets(features[:, 0].copy()))
    for params in LinearParams(), LinearParams(updater="coord_descent", feature_selector="thrifty"):
        train(params, examples, Schedule(1))
