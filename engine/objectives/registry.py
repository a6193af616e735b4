"""Objectives and metrics from parameters."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Targets
from engine.errors import ParameterError
from engine.objectives import losses, pointwise
from engine.objectives.base import Metric, Objective
from engine.objectives.cox import Cox
from engine.objectives.lambdarank import LambdaRank, Pairing
from engine.objectives.links import IDENTITY, LOG, LOGIT, STEP, uncrossed
from engine.objectives.metrics import METRICS, Request
from engine.objectives.multiclass import Softmax
from engine.objectives.pointwise import Pointwise
from engine.objectives.rows import (
    ABOVE_MINUS_ONE,
    NOT_NEGATIVE,
    POSITIVE,
    ZERO_OR_ONE,
    ZERO_TO_ONE,
    check_labels,
    per_targets,
)
from engine.params import CommonParams
from engine.threads import Team

__all__ = ["METRICS", "OBJECTIVES", "idle_settings", "make_metrics", "make_objective"]

_MAX_PARTNERS = 1000


def _squared_error(params: CommonParams) -> Objective:
    return Pointwise(
        params.objective, losses.squared_error, pointwise.mean, "rmse", positive_weight=params.scale_pos_weight
    )


def _squared_log_error(params: CommonParams) -> Objective:
    return Pointwise(params.objective, losses.squared_log_error, pointwise.squared_log_step, "rmsle", ABOVE_MINUS_ONE)


def _pseudo_huber(params: CommonParams) -> Objective:
    return Pointwise(params.objective, losses.pseudo_huber, pointwise.median, "mphe", settings=(params.huber_slope,))


def _absolute_error(params: CommonParams) -> Objective:
    return Pointwise(params.objective, losses.absolute_error, pointwise.median, "mae", leaf_quantiles=(0.5,))


def _quantile(params: CommonParams) -> Objective:
    if not (quantiles := tuple(params.quantile_alpha)):
        raise ParameterError("`reg:quantileerror` needs `quantile_alpha`. Set it, such as 0.9 or [0.1, 0.5, 0.9].")
    return Pointwise(
        params.objective,
        losses.pinball,
        pointwise.label_quantile,
        "quantile",
        scale=uncrossed(quantiles),
        settings=quantiles,
        leaf_quantiles=quantiles,
    )


def _logistic(params: CommonParams) -> Pointwise:
    weight = params.scale_pos_weight
    estimate = pointwise.log_odds if weight == 1 else pointwise.logistic_step
    return Pointwise(
        params.objective, losses.logistic, estimate, "logloss", ZERO_TO_ONE, LOGIT, "binary", positive_weight=weight
    )


def _hinge(params: CommonParams) -> Objective:
    return Pointwise(params.objective, losses.hinge, pointwise.mean_side, "error", ZERO_OR_ONE, STEP, "binary")


def _poisson(params: CommonParams) -> Objective:
    metric, settings = "poisson-nloglik", (params.step_limit,)
    return Pointwise(params.objective, losses.poisson, pointwise.log_mean, metric, NOT_NEGATIVE, LOG, settings=settings)


def _gamma(params: CommonParams) -> Objective:
    metric, weight = "gamma-deviance", params.scale_pos_weight
    return Pointwise(params.objective, losses.gamma, pointwise.log_mean, metric, POSITIVE, LOG, positive_weight=weight)


def _tweedie(params: CommonParams) -> Objective:
    power = params.tweedie_variance_power
    metric = f"tweedie-nloglik@{power:.15g}"
    return Pointwise(params.objective, losses.tweedie, pointwise.log_mean, metric, NOT_NEGATIVE, LOG, settings=(power,))


def _softmax(params: CommonParams) -> Objective:
    if params.num_class is None:
        raise ParameterError(f"`{params.objective}` needs the number of classes. Set `num_class`.")
    return Softmax(params.objective, params.num_class)


def _ranker(params: CommonParams) -> Objective:
    draws = params.lambdarank_pair_method == "mean"
    count = params.lambdarank_num_pair_per_sample or (1 if draws else 32)
    if draws and count > _MAX_PARTNERS:
        raise ParameterError(
            f'`lambdarank_num_pair_per_sample` is at most {_MAX_PARTNERS} under "mean". For all pairs, use "topk".'
        )
    pairing = Pairing(draws, count, params.lambdarank_score_normalization, params.lambdarank_normalization)
    metric = ("map" if params.objective == "rank:map" else "ndcg") + ("" if draws else f"@{count}")
    return LambdaRank(params.objective, pairing, params.ndcg_exp_gain, params.seed, metric)


OBJECTIVES: dict[str, Callable[[CommonParams], Objective]] = {
    "reg:squarederror": _squared_error,
    "reg:linear": _squared_error,
    "reg:squaredlogerror": _squared_log_error,
    "reg:pseudohubererror": _pseudo_huber,
    "reg:absoluteerror": _absolute_error,
    "reg:quantileerror": _quantile,
    "reg:logistic": lambda params: replace(_logistic(params), task="regression", default_metric="rmse"),
    "reg:gamma": _gamma,
    "reg:tweedie": _tweedie,
    "count:poisson": _poisson,
    "binary:logistic": _logistic,
    "binary:logitraw": lambda params: replace(_logistic(params), scale=IDENTITY),
    "binary:hinge": _hinge,
    "multi:softprob": _softmax,
    "multi:softmax": _softmax,
    "survival:cox": lambda _params: Cox(),
    "rank:ndcg": _ranker,
    "rank:map": _ranker,
    "rank:pairwise": _ranker,
}

_RANKERS = ("rank:ndcg", "rank:map", "rank:pairwise")
_READERS = {
    "scale_pos_weight": (
        "binary:logistic",
        "binary:logitraw",
        "reg:logistic",
        "reg:squarederror",
        "reg:linear",
        "reg:gamma",
    ),
    "num_class": ("multi:softprob", "multi:softmax"),
    "huber_slope": ("reg:pseudohubererror", "mphe"),
    "quantile_alpha": ("reg:quantileerror", "quantile"),
    "tweedie_variance_power": ("reg:tweedie", "tweedie-nloglik"),
    "ndcg_exp_gain": ("rank:ndcg", "rank:pairwise", "ndcg"),
    "lambdarank_pair_method": _RANKERS,
    "lambdarank_num_pair_per_sample": _RANKERS,
    "lambdarank_normalization": _RANKERS,
    "lambdarank_score_normalization": _RANKERS,
}
"""The objectives and metrics that read each setting."""


def make_objective(params: CommonParams) -> Objective:
    if params.objective not in OBJECTIVES:
        raise ParameterError(f"There is no objective {params.objective!r}. Use one of: {', '.join(OBJECTIVES)}.")
    objective = OBJECTIVES[params.objective](params)
    _refuse_idle_settings(params, objective)
    if params.base_score is not None and abs(objective.link(params.base_score)) > float(np.finfo(np.float32).max):
        raise ParameterError(f"`base_score` cannot be {params.base_score:g}. Keep it within the range of a float32.")
    return objective


def make_metrics(params: CommonParams) -> list[Metric]:
    """Those of `eval_metric`, or else the objective's own. One named twice keeps its last place."""
    objective = make_objective(params)
    names = list(dict.fromkeys(reversed(params.eval_metric)))[::-1] or [objective.default_metric]
    return [_make_metric(name, params, objective) for name in names]


def idle_settings(*in_use: object) -> list[str]:
    """The settings that none of these objectives and metrics reads."""
    return [setting for setting, readers in _READERS.items() if not any(name in readers for name in in_use)]


def _refuse_idle_settings(params: CommonParams, objective: Objective) -> None:
    for setting in idle_settings(params.objective, *map(_family, params.eval_metric)):
        value, readers = getattr(params, setting), _READERS[setting]
        is_implied = (setting, value, objective.task) == ("num_class", 2, "binary")
        if value != CommonParams.model_fields[setting].default and not is_implied:
            raise ParameterError(
                f"`{setting}` has no effect under `{params.objective}`. Remove it, or use one of: {', '.join(readers)}."
            )


def _family(name: str) -> str:
    """A metric's name without its suffix."""
    return name.partition("@")[0].removesuffix("-")


def _make_metric(name: str, params: CommonParams, objective: Objective) -> Metric:
    family = _family(name)
    recipe, suffix = METRICS.get(family), name.removeprefix(family)
    if recipe is None or not re.fullmatch(recipe.suffix, suffix):
        raise ParameterError(
            f"There is no metric {name!r}. Set `eval_metric` to any of: {', '.join(METRICS)}. "
            "Some take a suffix, as in error@0.7, tweedie-nloglik@1.2, ndcg@10, map@10- and pre@5."
        )
    if not recipe.suits(objective):
        suitable = ", ".join(other for other in METRICS if METRICS[other].suits(objective))
        raise ParameterError(f"The metric `{name}` does not suit `{params.objective}`. Use any of: {suitable}.")
    scorer = recipe.build(Request(name, suffix, params, objective))

    @per_targets
    def check(targets: Targets) -> None:
        check_labels(targets, scorer.labels, name)

    def score(margins: Float32s, targets: Targets, team: Team) -> float:
        check(targets)  # kernels index by label
        return scorer.score(margins, targets, team)

    return Metric(name, recipe.higher_is_better, score, check)
