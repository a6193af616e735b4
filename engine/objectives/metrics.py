"""The metrics by name: what each asks of the objective and the labels, and how it is scored."""

import math
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

from engine.arrays import Float32s
from engine.data.matrix import Targets
from engine.errors import ParameterError
from engine.objectives import curves, means
from engine.objectives.base import Objective
from engine.objectives.cox import Cox, negative_log_likelihood
from engine.objectives.groups import NO_CUTOFF, Measure, mean_over_groups, relevance_domain
from engine.objectives.links import LOGIT
from engine.objectives.losses import logistic
from engine.objectives.means import Cost, Predictor, mean_cost
from engine.objectives.multiclass import best_classes, label_probabilities
from engine.objectives.pointwise import Pointwise
from engine.objectives.rows import (
    ABOVE_MINUS_ONE,
    FINITE,
    NOT_NEGATIVE,
    NOT_ZERO,
    POSITIVE,
    ZERO_OR_ONE,
    ZERO_TO_ONE,
    Domain,
    whole_numbers_below,
)
from engine.params import CommonParams
from engine.threads import Team

Score = Callable[[Float32s, Targets, Team], float]


class Request(NamedTuple):
    """A metric as the user asked for it."""

    name: str
    suffix: str  # what follows the metric's own name, such as "@10-"
    params: CommonParams
    objective: Objective

    def number(self, default: float) -> float:
        return float(self.suffix.removeprefix("@").removesuffix("-") or default)


class Scorer(NamedTuple):
    score: Score
    labels: Domain = FINITE


class Recipe(NamedTuple):
    build: Callable[[Request], Scorer]
    suits: Callable[[Objective], bool]
    suffix: str = ""  # a pattern
    higher_is_better: bool = False


def _is_logistic(objective: Objective) -> bool:
    return isinstance(objective, Pointwise) and objective.loss is logistic


def _is_multiclass(objective: Objective) -> bool:
    return objective.task == "multiclass"


def _predicts_labels(objective: Objective) -> bool:
    """Its outputs are on the scale of the labels, unlike a hazard or a ranking score."""
    return isinstance(objective, Pointwise)


def _predicts_one_label(objective: Objective) -> bool:
    return _predicts_labels(objective) and objective.n_outputs == 1


def _has_curves(objective: Objective) -> bool:
    return _predicts_one_label(objective) or _is_multiclass(objective)


def _orders_rows(objective: Objective) -> bool:
    return _predicts_one_label(objective) or objective.task == "ranking"


def _judged_scale(objective: Objective) -> Callable[[Float32s], Float32s]:
    """`binary:logitraw` answers in logits, but it is judged by its probabilities."""
    return LOGIT.to_output if _is_logistic(objective) else objective.transform


def _outputs(objective: Objective) -> Predictor:
    transform = _judged_scale(objective)
    return lambda margins, _labels, start, stop: transform(margins[:, start:stop])[0]


def _margins(margins: Float32s, _labels: Float32s, start: int, stop: int) -> Float32s:
    return margins[0, start:stop]


def _mean(cost: Cost, labels: Domain, request: Request, setting: float = 0.0) -> Scorer:
    return Scorer(partial(mean_cost, cost, setting, _outputs(request.objective)), labels)


def _root_mean(cost: Cost, labels: Domain, request: Request) -> Scorer:
    score = _mean(cost, labels, request).score
    return Scorer(lambda margins, targets, team: math.sqrt(score(margins, targets, team)), labels)


def _class_mean(cost: Cost, predict: Predictor, request: Request) -> Scorer:
    return Scorer(partial(mean_cost, cost, 0.0, predict), whole_numbers_below(request.objective.n_outputs))


def _logloss(_request: Request) -> Scorer:
    return Scorer(partial(mean_cost, means.cross_entropy, 0.0, _margins), ZERO_TO_ONE)


def _error(request: Request) -> Scorer:
    return _mean(means.wrong_side, ZERO_TO_ONE, request, request.number(0.5))


def _pseudo_huber(request: Request) -> Scorer:
    return _mean(means.pseudo_huber, FINITE, request, request.params.huber_slope)


def _quantile(request: Request) -> Scorer:
    quantiles = request.params.quantile_alpha
    if len(quantiles) != request.objective.n_outputs:
        raise ParameterError("The metric `quantile` needs one quantile to judge by. Set `quantile_alpha`, such as 0.9.")
    transform = _judged_scale(request.objective)

    def score(margins: Float32s, targets: Targets, team: Team) -> float:
        outputs = zip(quantiles, transform(margins)[:, None], strict=True)
        return fmean(mean_cost(means.pinball, quantile, _margins, own, targets, team) for quantile, own in outputs)

    return Scorer(score)


def _poisson(request: Request) -> Scorer:
    score = _mean(means.poisson, NOT_NEGATIVE, request).score
    return Scorer(
        lambda margins, targets, team: score(margins, targets, team) + means.mean_log_factorial(targets), NOT_NEGATIVE
    )


def _tweedie(request: Request) -> Scorer:
    power = request.number(request.params.tweedie_variance_power)
    if not 1 <= power < 2:
        raise ParameterError(f"The power in `{request.name}` must be at least 1 and below 2, as in `@1.5`.")
    # At 1 the formula divides by 0. Up to a constant, its limit there is Poisson's.
    return _mean(means.poisson if power == 1 else means.tweedie, NOT_NEGATIVE, request, power)


def _area(area: curves.Area, request: Request) -> Scorer:
    objective = request.objective
    if not _is_multiclass(objective):
        return Scorer(partial(curves.binary_area, area), ZERO_TO_ONE)
    return Scorer(
        lambda margins, targets, team: curves.one_against_rest(area, objective.transform(margins), targets, team),
        whole_numbers_below(objective.n_outputs),
    )


def _ranking(family: str, request: Request) -> Scorer:
    exponential = family == "ndcg" and request.params.ndcg_exp_gain
    measure = Measure(family, int(min(request.number(math.inf), NO_CUTOFF)), exponential)
    score = partial(mean_over_groups, measure, 0.0 if request.suffix.endswith("-") else 1.0)
    return Scorer(score, relevance_domain(exponential) if family == "ndcg" else ZERO_OR_ONE)


_CUTOFF = r"(@[1-9]\d*)?"
_NUMBER = r"(@-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?"

METRICS: dict[str, Recipe] = {
    "rmse": Recipe(partial(_root_mean, means.squared, FINITE), _predicts_one_label),
    "rmsle": Recipe(partial(_root_mean, means.squared_log, ABOVE_MINUS_ONE), _predicts_one_label),
    "mae": Recipe(partial(_mean, means.absolute, FINITE), _predicts_one_label),
    "mape": Recipe(partial(_mean, means.relative, NOT_ZERO), _predicts_one_label),
    "mphe": Recipe(_pseudo_huber, _predicts_one_label),
    "quantile": Recipe(_quantile, _predicts_labels),
    "logloss": Recipe(_logloss, _is_logistic),
    "error": Recipe(_error, _predicts_one_label, _NUMBER),
    "mlogloss": Recipe(partial(_class_mean, means.surprise, label_probabilities), _is_multiclass),
    "merror": Recipe(partial(_class_mean, means.wrong_class, best_classes), _is_multiclass),
    "poisson-nloglik": Recipe(_poisson, _predicts_one_label),
    "tweedie-nloglik": Recipe(_tweedie, _predicts_one_label, _NUMBER),
    "gamma-deviance": Recipe(partial(_mean, means.gamma_deviance, NOT_NEGATIVE), _predicts_one_label),
    "gamma-nloglik": Recipe(partial(_mean, means.gamma, POSITIVE), _predicts_one_label),
    "auc": Recipe(partial(_area, curves.roc_area), _has_curves, higher_is_better=True),
    "aucpr": Recipe(partial(_area, curves.precision_recall_area), _has_curves, higher_is_better=True),
    "cox-nloglik": Recipe(lambda _: Scorer(negative_log_likelihood), lambda objective: isinstance(objective, Cox)),
    "ndcg": Recipe(partial(_ranking, "ndcg"), _orders_rows, f"{_CUTOFF}-?", higher_is_better=True),
    "map": Recipe(partial(_ranking, "map"), _orders_rows, f"{_CUTOFF}-?", higher_is_better=True),
    "pre": Recipe(partial(_ranking, "pre"), _orders_rows, _CUTOFF, higher_is_better=True),
}
