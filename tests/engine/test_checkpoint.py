"""A run that is stopped after every round, and resumed from a file, ends as one that never stopped."""

from dataclasses import replace

import pytest

from engine.errors import ModelFileError
from engine.formats.checkpoint import read_checkpoint, write_checkpoint
from engine.formats.native import dump_model
from engine.learners import parse_params
from engine.training import Schedule, train
from tests.engine.tree.problems import make_examples


class StoppedError(Exception):
    pass


class StopEveryRound:
    def __init__(self, path, params):
        self.path, self.params, self.stops = path, params, 0

    def load(self):
        return read_checkpoint(self.path, self.params) if self.stops else None

    def is_due(self):
        return True

    def save(self, checkpoint):
        write_checkpoint(checkpoint, self.path)
        self.stops += 1
        raise StoppedError


def train_in_pieces(path, params, *arguments, **options):
    checkpoints = StopEveryRound(path, params)
    while True:
        try:
            return train(params, *arguments, **options, checkpoints=checkpoints), checkpoints.stops
        except StoppedError:
            assert checkpoints.stops < 100


def assert_same(resumed, whole):
    assert dump_model(resumed.model, {}) == dump_model(whole.model, {})
    assert replace(resumed, model=None, facts=None) == replace(whole, model=None, facts=None)
    assert resumed.facts.get("nodes_pruned") == whole.facts.get("nodes_pruned")


LEARNERS = {
    "trees": {"eta": 0.9, "subsample": 0.6, "colsample_bynode": 0.6},
    "forests": {"eta": 0.9, "subsample": 0.5, "sampling_method": "gradient_based", "num_parallel_tree": 2},
    "pruned": {"eta": 0.9, "updater": "grow_quantile_histmaker,prune", "gamma": 1},
    "linear": {"booster": "gblinear", "eta": 0.9, "feature_selector": "shuffle"},
    "ffm": {"booster": "ffm", "eta": 1, "shrinkage": 0},
    "ftrl": {"booster": "ffm", "optimizer": "ftrl", "eta": 1, "shrinkage": 0},
}


@pytest.mark.parametrize("continues", [False, True], ids=["new", "base_model"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_early_stopping_finds_the_same_best_round(tmp_path, learner, continues):
    params, examples = parse_params(LEARNERS[learner]), make_examples("missing", 60)
    base = train(params, make_examples("missing", 60, seed=2), Schedule(2)).model if continues else None
    options = {"validation": make_examples("missing", 300, seed=1), "base_model": base}
    whole = train(params, examples, Schedule(80, 3), **options)
    resumed, stops = train_in_pieces(tmp_path / "file", params, examples, Schedule(80, 3), **options)
    assert stops + 1 == whole.rounds_run == whole.best_round + 3
    assert_same(resumed, whole)


@pytest.mark.parametrize(
    "settings", [*LEARNERS.values(), {"booster": "gblinear", "tolerance": 0.1}], ids=[*LEARNERS, "converged"]
)
def test_without_validation(tmp_path, settings):
    params, examples = parse_params(settings), make_examples("missing", 300)
    resumed, _ = train_in_pieces(tmp_path / "file", params, examples, Schedule(12))
    assert_same(resumed, train(params, examples, Schedule(12)))


@pytest.mark.parametrize("kind", ["categorical", "sparse"])
@pytest.mark.parametrize("objective", ["multi:softprob", "rank:pairwise", "reg:absoluteerror", "survival:cox"])
def test_other_rows_and_objectives(tmp_path, kind, objective):
    classes = {"num_class": 3} if objective == "multi:softprob" else {}
    params = parse_params({"objective": objective, "subsample": 0.7, **classes})
    examples = make_examples(kind, 300, objective)
    resumed, _ = train_in_pieces(tmp_path / "file", params, examples, Schedule(5))
    assert_same(resumed, train(params, examples, Schedule(5)))


def test_reworking_goes_on_with_the_next_old_tree(tmp_path):
    base = train(parse_params({}), make_examples("missing", 500), Schedule(6)).model
    params = parse_params({"process_type": "update", "updater": "refresh,prune", "gamma": 2})
    arguments, options = (make_examples("missing", 300, seed=1), Schedule(6)), {"base_model": base}
    resumed, _ = train_in_pieces(tmp_path / "file", params, *arguments, **options)
    assert resumed.facts["nodes_pruned"]
    assert_same(resumed, train(params, *arguments, **options))


@pytest.fixture
def stopped(tmp_path):
    checkpoints = StopEveryRound(tmp_path / "file", parse_params({}))
    with pytest.raises(StoppedError):
        train(checkpoints.params, make_examples(), Schedule(9), checkpoints=checkpoints)
    return checkpoints


def test_time_spent_earlier_counts_against_the_limit(stopped):
    checkpoint = stopped.load()
    assert checkpoint.standing.seconds > 0
    checkpoint.standing.seconds = 3600
    write_checkpoint(checkpoint, stopped.path)
    outcome = train(stopped.params, make_examples(), Schedule(9, time_limit_seconds=3600), checkpoints=stopped)
    assert (outcome.timed_out, outcome.model.n_rounds) == (True, 2)


def test_a_damaged_file_is_refused(stopped):
    data = stopped.path.read_bytes()
    for damaged in b"", data[: len(data) // 2], data.replace(b'"rounds_run": 1', b'"rounds_run": 7'):
        stopped.path.write_bytes(damaged)
        with pytest.raises(ModelFileError):
            stopped.load()
