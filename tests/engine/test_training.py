import numpy as np
import pytest

from engine.data.matrix import Examples, Targets
from engine.errors import LabelError, ParameterError
from engine.params import TreeParams
from engine.training import Schedule, train
from tests.engine.tree.problems import assert_same_trees, fit, make_examples


@pytest.mark.parametrize("metrics", [["auc", "logloss"], ["logloss", "auc"]])
def test_early_stopping_keeps_the_best_round_by_the_last_metric(metrics):
    examples, held = (make_examples("missing", 600, "binary:logistic", seed) for seed in (0, 1))
    settings, heard = {"objective": "binary:logistic", "eta": 0.6, "eval_metric": metrics}, []
    outcome = train(
        TreeParams(**settings), examples, Schedule(200, 5), validation=held, on_round=lambda done, _: heard.append(done)
    )
    curve = outcome.history["validation"][metrics[-1]]
    assert outcome.best_round == 1 + (np.argmax if metrics[-1] == "auc" else np.argmin)(curve)
    assert heard == list(range(1, outcome.best_round + 6))
    assert len(curve) == len(outcome.history["train"]["auc"]) == outcome.rounds_run == heard[-1]
    assert not outcome.timed_out
    assert_same_trees(outcome.model, fit(examples, outcome.best_round, **settings))
    margins = outcome.model.margins(held.features)[0].astype(float)
    loss = np.mean(np.logaddexp(0, margins) - held.targets.labels * margins)
    assert outcome.scores["validation"]["logloss"] == pytest.approx(loss, rel=1e-5)


def test_without_a_stopping_rule_every_round_is_kept():
    outcome = train(TreeParams(eta=1), make_examples(n_rows=300), Schedule(30), validation=make_examples(seed=1))
    assert np.argmin(outcome.history["validation"]["rmse"]) < 29
    assert outcome.model.n_rounds == outcome.best_round == 30


def test_a_time_limit_ends_training_with_a_model():
    outcome = train(TreeParams(), make_examples(), Schedule(10**9, time_limit_seconds=1e-9))
    assert (outcome.timed_out, outcome.model.n_rounds, len(outcome.history["train"]["rmse"])) == (True, 1, 1)


def test_early_stopping_needs_validation():
    with pytest.raises(ParameterError, match="validation"):
        train(TreeParams(), make_examples(), Schedule(5, 2))


def test_an_undefined_metric_cannot_pick_the_best_round():
    examples = make_examples(objective="binary:logistic")
    one_class = Examples(examples.features, Targets(np.ones(1500, np.float32)))
    with pytest.raises(LabelError, match="auc"):
        train(
            TreeParams(objective="binary:logistic", eval_metric="auc"), examples, Schedule(5, 2), validation=one_class
        )
