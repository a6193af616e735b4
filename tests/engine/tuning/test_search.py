from itertools import islice

import pytest

from engine.errors import DivergedError
from engine.learners import parse_params
from engine.training import train
from engine.tuning.runner import Runner
from engine.tuning.search import tune
from engine.tuning.task import Task
from engine.tuning.trials import run_trial
from tests.engine.tuning.problems import noisy


def search(n_trials, given, trainer=train, at_once=1):
    """A set number of trials, `at_once` of which are proposed together and end in reverse."""

    def run_trials(proposals, splits, runner):
        proposals = islice(proposals, n_trials)
        while batch := list(islice(proposals, at_once)):
            yield from (run_trial(proposal, splits, runner) for proposal in reversed(batch))

    task, trials = Task(parse_params(given), noisy(600), noisy(600, seed=1), fixed=frozenset(given)), []
    return tune(task, None, None, 3600, Runner(trainer), trials.append, run_trials), trials


@pytest.mark.parametrize("at_once", [1, 4])
def test_poor_trials_are_pruned_and_the_best_is_chosen(at_once):
    choice, trials = search(20, {"eta": 0.25}, at_once=at_once)
    assert {trial.state for trial in trials} == {"complete", "pruned"}
    assert {trial.proposal.params.eta for trial in trials} == {0.25}
    best = min((trial for trial in trials if trial.state == "complete"), key=lambda trial: trial.loss)
    assert (choice.settings, choice.rounds, choice.assessment.loss) == (best.proposal.settings, best.rounds, best.loss)
    assert len(choice.held_out.targets.labels) == 600


def test_every_trial_gets_the_same_examples_so_that_their_bins_are_reused():
    seen = []

    def trainer(params, examples, schedule, **options):
        seen.append((examples, options["validation"]))
        return train(params, examples, schedule, **options)

    search(5, {}, trainer)
    assert len({(id(examples), id(held)) for examples, held in seen[-5:]}) == 1


def test_diverging_trials_are_listed_and_only_matter_if_all_do():
    def failing(condition):
        def trainer(params, *arguments, **options):
            if condition(params):
                raise DivergedError("It diverged.")
            return train(params, *arguments, **options)

        return trainer

    choice, trials = search(8, {"booster": "ffm"}, failing(lambda params: params.eta >= 0.3))
    assert trials[0].state == "failed"
    assert choice.settings["eta"] < 0.3
    with pytest.raises(DivergedError):
        search(50, {"booster": "ffm"}, failing(lambda _params: True))
