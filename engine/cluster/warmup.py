"""Compiling the kernels that only a share of a job needs."""

import numpy as np

from engine.cluster.share_learner import ShareLearner
from engine.data.matrix import Examples, RowSource, Targets
from engine.objectives.registry import make_objective
from engine.params import TreeParams
from engine.threads import SOLO


def warm_sharing() -> None:
    values, params = np.arange(8, dtype=np.float32), TreeParams()
    examples = Examples(RowSource((8, 1), lambda start, stop: values[start:stop, None]), Targets(values))
    ShareLearner(params, make_objective(params), examples, None, None, SOLO).boost()
