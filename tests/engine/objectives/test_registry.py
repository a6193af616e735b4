import re
from pathlib import Path

import numpy as np
import pytest
from numba.core import event

from engine.data.matrix import Targets
from engine.errors import ParameterError
from engine.objectives.registry import METRICS, OBJECTIVES, make_metrics, make_objective
from engine.objectives.warmup import warm_objectives
from engine.params import CommonParams
from engine.threads import SOLO
from tests.engine.objectives.cases import NEEDS, gradients, objective_for, random_problem, xgboost_matrix, xgboost_round


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"objective": "reg:squared"}, "reg:squarederror, "),
        ({"objective": "reg:quantileerror"}, "`quantile_alpha`"),
        ({"objective": "multi:softprob"}, "`num_class`"),
        ({"objective": "binary:logistic", "num_class": 3}, "`num_class` has no effect"),
        ({"objective": "binary:hinge", "scale_pos_weight": 2}, "`scale_pos_weight` has no effect"),
        ({"objective": "binary:logistic", "base_score": 2}, "`base_score`"),
        ({"objective": "count:poisson", "base_score": 0}, "`base_score`"),
        ({"objective": "rank:ndcg", "lambdarank_pair_method": "mean", "lambdarank_num_pair_per_sample": 1001}, "1000"),
        ({"base_score": 1e39}, "`base_score`"),
        ({"huber_slope": 2}, "`huber_slope` has no effect"),
        ({"quantile_alpha": 0.5}, "`quantile_alpha` has no effect"),
        ({"lambdarank_normalization": False}, "`lambdarank_normalization` has no effect"),
        ({"eval_metric": "quantile"}, "`quantile_alpha`"),
        ({"eval_metric": "mlogloss"}, "does not suit"),
        ({"eval_metric": "logloss"}, "does not suit"),
        ({"eval_metric": "tweedie-nloglik@2"}, "below 2"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9], "eval_metric": "rmse"}, "any of: quantile."),
        *(
            ({"eval_metric": name}, "no metric")
            for name in ["r2", "", "rmse@2", "auc-", "error@", "error@nan", "ndcg@0"]
        ),
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(given, message):
    with pytest.raises(ParameterError, match=re.escape(message)):
        make_metrics(CommonParams(**given))


def test_a_setting_may_serve_a_metric_alone():
    (metric,) = make_metrics(CommonParams(eval_metric="quantile", quantile_alpha=0.9))
    assert metric.score(np.zeros((1, 1), np.float32), Targets(np.float32([10])), SOLO) == pytest.approx(9)


def test_a_repeated_metric_keeps_its_last_place():
    assert [metric.name for metric in make_metrics(CommonParams(eval_metric=["mae", "rmse", "mae"]))] == ["rmse", "mae"]


@pytest.mark.filterwarnings("ignore:.*reg.linear")
@pytest.mark.parametrize("name", OBJECTIVES)
def test_default_metric_and_task(rng, name):
    matrix = xgboost_matrix(random_problem(rng, name).targets)
    theirs = xgboost_round(name, matrix).eval(matrix, "on").partition("on-")[2].rpartition(":")[0]
    params = CommonParams(objective=name, **NEEDS.get(name, {}))
    assert [metric.name for metric in make_metrics(params)] == [theirs]
    tasks = {"binary": "binary", "multi": "multiclass", "rank": "ranking"}
    assert make_objective(params).task == tasks.get(name.partition(":")[0], "regression")


def test_nothing_compiles_or_loads_after_the_warm_up(rng):
    warm_objectives()
    with event.install_recorder("numba:compiler_lock") as recorder:
        for name in OBJECTIVES:
            margins, targets = random_problem(rng, name, weighted=True)
            targets.labels.setflags(write=False)
            margins, objective = np.asfortranarray(margins, np.float64), objective_for(name)
            objective.intercepts(targets, None)
            gradients(objective, np.ascontiguousarray(margins), targets)
            objective.transform(margins)
            objective.probabilities(margins)
            make_metrics(CommonParams(objective=name, **NEEDS.get(name, {})))[0].score(margins, targets, SOLO)
    assert not recorder.buffer


def test_the_manual_lists_every_objective_and_metric():
    manual = (Path(__file__).parents[3] / "docs" / "objectives.md").read_text(encoding="utf-8")
    assert [name for name in [*OBJECTIVES, *METRICS] if f"`{name}" not in manual] == []
