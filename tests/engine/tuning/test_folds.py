import numpy as np
import pytest
from numpy.testing import assert_array_equal

from engine.learners import parse_params
from engine.training import Schedule, train
from engine.tuning.folds import CrossValidation
from engine.tuning.held_out import margins_of
from engine.tuning.runner import Runner
from engine.tuning.task import Task
from tests.engine.tuning.problems import noisy


@pytest.mark.parametrize(
    "settings",
    [{"eta": 0.1, "max_depth": 3, "subsample": 0.6}, {"booster": "ffm", "eta": 0.1}, {"booster": "gblinear"}],
    ids=["gbtree", "ffm", "gblinear"],
)
@pytest.mark.parametrize(("seed", "patience"), [(0, 3), (1, 5), (2, 10), (3, None)])
def test_the_result_is_that_of_running_all_folds_in_step(settings, seed, patience):
    params, n_rounds = parse_params(settings), 80
    splits = Task(params, noisy(seed=seed), n_folds=4).splits()
    runs = [train(params, split()[0], Schedule(n_rounds), validation=split()[1]) for split in splits]
    curves = np.array([run.history["validation"]["rmse"] for run in runs])
    mean = curves.mean(axis=0)
    stalls = [end for end in range(1, n_rounds) if patience and end - (mean[:end].argmin() + 1) >= patience]
    end = min(stalls, default=n_rounds)
    best = mean[:end].argmin() + 1 if patience else n_rounds

    folds = CrossValidation(params, splits, Runner())
    assessment = folds.assess(Schedule(n_rounds, patience))
    assert (assessment.best_round, assessment.timed_out) == (best, False)
    assert assessment.history["validation"]["rmse"] == mean[:end].tolist()
    assert assessment.folds == [{"rmse": score} for score in curves[:, best - 1]]
    answers = [margins_of(train(params, split()[0], Schedule(best)).model, split()[1]) for split in splits]
    assert_array_equal(folds.held_out(best).margins, np.concatenate(answers, axis=1))


def test_when_time_is_up_every_fold_still_has_a_round():
    params = parse_params({})
    folds = CrossValidation(params, Task(params, noisy(), n_folds=3).splits(), Runner())
    assessment = folds.assess(Schedule(1000, None, 1e-9))
    assert (assessment.best_round, len(assessment.folds), assessment.timed_out) == (1, 3, True)
