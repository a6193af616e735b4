"""Tables at the edges of what the race and the holdout were sized for."""

import numpy as np
import pytest

from engine.data.matrix import Examples, RowSource, Targets
from engine.errors import LabelError
from engine.learners import parse_params
from engine.tuning import task as tasks
from engine.tuning.draw import Draw
from engine.tuning.effort import Effort
from engine.tuning.race import race
from engine.tuning.recipe import TOO_FEW_ROWS, choose_settings
from engine.tuning.runner import Runner
from engine.tuning.task import Task

AUC, COX = (
    parse_params({"objective": "binary:logistic", "eval_metric": "auc"}),
    parse_params({"objective": "survival:cox"}),
)


def labelled(labels):
    return Examples(np.arange(len(labels), dtype=np.float32)[:, None], Targets(np.asarray(labels, np.float32)))


def test_the_costliest_table_is_still_worth_some_rounds():
    huge = Examples(RowSource.outline((2_000_000, 100), None), Targets(np.zeros(1, np.float32)))
    effort = Effort(Task(parse_params({"objective": "multi:softprob", "num_class": 1000}), huge))
    assert effort.worthwhile_rounds({"max_leaves": 32, "max_bin": 256}) > 0


@pytest.mark.parametrize(("every", "expected"), [(2, 1000), (100, 20_000), (5000, 50_000)])
def test_a_sample_grows_until_it_holds_enough_of_a_rare_class(every, expected):
    assert Task(AUC, labelled(np.arange(50_000) % every == 0)).sample_size(1000) == expected


def test_a_race_samples_large_validation_too(monkeypatch):
    monkeypatch.setattr(tasks, "_MOST_JUDGES", 1000)
    task = Task(AUC, labelled(np.arange(500) % 2), labelled(np.arange(20_000) % 2))
    assert len(task.splits(500)[0]()[1].targets.labels) == pytest.approx(1000, rel=0.05)
    assert len(task.splits()[0]()[1].targets.labels) == 20_000


def test_a_race_falls_back_on_the_folds_that_were_asked_for():
    assert race(Task(AUC, labelled([0, 0, 1, 1]), n_folds=2), None, Runner())


def test_every_side_needs_an_event():
    assert choose_settings(Task(COX, labelled([5, *range(-60, 0)])), None, None, Runner()).warnings == [TOO_FEW_ROWS]
    with pytest.raises(LabelError, match="an event"):
        Draw(labelled([5, 6, 7, *range(-60, 0)]).targets, COX).check_folds(5, picks_best=False)
