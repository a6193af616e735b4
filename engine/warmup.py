"""Compiling kernels, or loading them from the cache, before anyone waits for them."""

import numpy as np

from engine.data.matrix import Examples, Matrix, SparseMatrix, Targets
from engine.ffm.warmup import warm_ffm_prediction, warm_ffm_training
from engine.learners import parse_params
from engine.linear.warmup import warm_linear_prediction, warm_linear_training
from engine.objectives.warmup import warm_objectives, warm_transforms
from engine.training import Schedule, train
from engine.tree.paging_warmup import warm_paging
from engine.tree.predict_warmup import warm_prediction


def warm_serving() -> None:
    warm_prediction()
    warm_transforms()
    warm_linear_prediction()
    warm_ffm_prediction()


def warm_training() -> None:
    """Starts with what serving does not need, so that a process warming that at the same time fills the cache."""
    values = np.arange(8, dtype=np.float32)
    sparse = SparseMatrix(np.arange(9), np.zeros(8, np.int32), values, 1)
    cases: list[tuple[Matrix, dict[str, object]]] = [
        (values[:, None], {"max_bin": 2, "subsample": 0.5, "gradient_bits": 4}),
        (sparse, {"subsample": 0.5, "sampling_method": "gradient_based"}),
        (sparse, {"updater": "grow_quantile_histmaker,refresh,prune", "monotone_constraints": [1]}),
    ]
    for features, settings in cases:
        examples, validation = Examples(features, Targets(values)), Examples(features, Targets(values))
        train(parse_params(settings), examples, Schedule(1), validation=validation)
    warm_paging()
    warm_objectives()
    warm_linear_training()
    warm_ffm_training()
    warm_serving()
