"""What writing and reading XGBoost's JSON models have in common."""

import numpy as np

from engine.arrays import Float32s

INT64_CATEGORIES = 15
"""XGBoost's number for the type of a pandas column's integer categories."""

WHOLE_NAMES = "boostyard_category_encoding"
"""An attribute that marks a file whose category names are whole. XGBoost cuts short those that are not ASCII."""

UNSET_PAIR_COUNT = "4294967295"

_WEIGHTED = "reg_loss_param", ("scale_pos_weight",)
_CLASSES = "softmax_multiclass_param", ("num_class",)
_PAIRS = (
    "lambdarank_pair_method",
    "lambdarank_num_pair_per_sample",
    "lambdarank_normalization",
    "lambdarank_score_normalization",
)
OBJECTIVE_SETTINGS: dict[str, tuple[str, tuple[str, ...]]] = {
    "reg:squarederror": _WEIGHTED,
    "reg:squaredlogerror": ("reg_loss_param", ()),
    "reg:logistic": _WEIGHTED,
    "reg:gamma": _WEIGHTED,
    "binary:logistic": _WEIGHTED,
    "binary:logitraw": _WEIGHTED,
    "reg:pseudohubererror": ("pseudo_huber_param", ("huber_slope",)),
    "reg:quantileerror": ("quantile_loss_param", ("quantile_alpha",)),
    "reg:tweedie": ("tweedie_regression_param", ("tweedie_variance_power",)),
    "count:poisson": ("poisson_regression_param", ("max_delta_step",)),
    "multi:softprob": _CLASSES,
    "multi:softmax": _CLASSES,
    "rank:ndcg": ("lambdarank_param", (*_PAIRS, "ndcg_exp_gain")),
    "rank:pairwise": ("lambdarank_param", (*_PAIRS, "ndcg_exp_gain")),
    "rank:map": ("lambdarank_param", _PAIRS),
}
"""The block in which each objective keeps its settings, and their names."""

_LOGIT_LINKED = "binary:logistic", "reg:logistic"
_LOG_LINKED = "count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"


def margins_from_base_scores(objective: str, scores: Float32s) -> Float32s:
    """XGBoost's link, with its float32 rounding, which moves the margin of a probability near 1 by more than 1e-5."""
    with np.errstate(all="ignore"):
        if objective in _LOGIT_LINKED:
            return -np.log(np.float32(1) / scores - np.float32(1))
        return np.log(scores) if objective in _LOG_LINKED else scores


def base_score_near(objective: str, margin: float) -> np.float32:
    """The closest score to `margin` that every version of XGBoost takes."""
    if objective in _LOGIT_LINKED:
        return np.float32(1 / (1 + np.exp(-np.clip(margin, -13, 13))))
    return np.float32(np.exp(np.clip(margin, -80, 80)) if objective in _LOG_LINKED else margin)
