"""Compiling the kernels of factorization machines ahead of need."""

import numpy as np

from engine.data.matrix import Examples, Targets
from engine.ffm.encoding import Encoding
from engine.ffm.learner import FfmLearner
from engine.ffm.model import FfmModel
from engine.ffm.params import FfmParams
from engine.ffm.tokens import fit_columns
from engine.objectives.registry import make_objective
from engine.threads import SOLO


def warm_ffm_prediction() -> None:
    table, ones = np.zeros((1, 1), np.float32), np.ones(1, np.float32)
    encoding = Encoding(fit_columns(table, None, 2), np.zeros(1, np.int64), np.zeros(1, np.int64), ones, None, True)
    weights, factors = np.zeros(2, np.float32), np.zeros((2, 16), np.float32)
    FfmModel(FfmParams(), 1, 0, 0, 0.0, 1.0, 1.0, encoding, ones, weights, factors).margins(table)


def warm_ffm_training() -> None:
    params, values = FfmParams(), np.arange(2, dtype=np.float32)
    FfmLearner(params, make_objective(params), Examples(values[:, None], Targets(values)), None, None, SOLO).boost()
