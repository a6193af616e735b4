"""`process_type: update` changes a model's trees only as the request asks, whatever it inherits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from engine.errors import ParameterError
from engine.params import TreeParams
from engine.tree.model import TreeModel


def rework_params(params: TreeParams, given: Mapping[str, Any], base: TreeModel) -> TreeParams:
    """`params` are the base model's with the `given` ones laid over them."""
    _check_eta(params, "eta" in map(params.spellings().get, given), base)
    if "prune" not in params.updater or "max_depth" in given or not params.max_depth:
        return params
    # The inherited depth is that of the latest rounds only, and a mere default for an imported model.
    deepest = int(base.predictor.packed.depths.max(initial=0))
    return params.model_copy(update={"max_depth": max(params.max_depth, deepest)})


def _check_eta(params: TreeParams, is_given: bool, base: TreeModel) -> None:
    rates = base.forest.rates
    if not is_given and params.needs_rates and np.isnan(rates).any():
        raise ParameterError(
            "XGBoost's files do not record the learning rate, and new leaves need it. "
            "Set `eta` to the one that the imported `base_model` was trained with."
        )
    differs = ~np.isnan(rates) & (rates != base.shared_rates(params.eta))
    if is_given and params.refreshes_leaves and params.eta == base.params.eta and differs.any():
        raise ParameterError(
            f"`eta` {params.eta} is the rate of only some of the model's trees. "
            "Leave it out to keep each tree's own, or set another to give it to them all."
        )
