"""On a real cluster, which speaks TLS, the trees are those of one machine."""

import re
import subprocess
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from dask import config

from benchmarks.dask_cluster import DaskCluster
from engine.budget import MEGABYTE, Budget
from engine.cluster.connection import Cluster
from engine.cluster.errors import ClusterError, WorkerLostError
from engine.cluster.learner import ClusterLearner
from engine.data.matrix import Examples, Targets
from engine.errors import DivergedError, LabelError
from engine.objectives.registry import make_metrics
from engine.params import TreeParams
from engine.training import Schedule, run_rounds, train
from tests.engine.cluster.shares import divide, rows_within
from tests.engine.tree.problems import assert_same_trees, make_examples
from tests.service.harness import until

GROW = "grow_quantile_histmaker"
SAMPLE = {"subsample": 0.4, "sampling_method": "gradient_based"}
CASES = {
    "plain": ("dense", {}),
    "missing values": ("missing", {"objective": "binary:logistic", "eval_metric": ["logloss", "aucpr", "auc"]}),
    "categories": ("categorical", {"objective": "count:poisson", "max_bin": 16}),
    "sparse": ("sparse", {"objective": "binary:logistic", "scale_pos_weight": 3, "max_bin": 32}),
    "classes": ("missing", {"objective": "multi:softprob", "num_class": 3, "eval_metric": ["merror", "auc"]}),
    "uniform sample": ("dense", {"subsample": 0.5, "colsample_bytree": 0.8, "colsample_bynode": 0.5, "max_bin": 20}),
    "gradient-based sample": ("missing", {"objective": "binary:logistic", "num_parallel_tree": 2} | SAMPLE),
    "leaf by leaf": ("dense", {"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 0}),
    "out of nodes": ("dense", {"max_depth": 0, "monotone_constraints": [0, 0, 0, 0, 0, 1]}),
    "quantiles": ("dense", {"objective": "reg:quantileerror", "quantile_alpha": [0, 0.28, 1], "max_depth": 3}),
    "sampled median": ("missing", {"objective": "reg:absoluteerror"} | SAMPLE),
    "squared log": ("dense", {"objective": "reg:squaredlogerror"}),
    "ranking": ("dense", {"objective": "rank:ndcg", "eval_metric": ["ndcg@5", "ndcg-"]}),
    "drawn pairs": ("sparse", {"objective": "rank:pairwise", "lambdarank_pair_method": "mean"}),
    "low bits": ("missing", {"gradient_bits": 3, "subsample": 0.8}),
    "pruning": ("dense", {"updater": f"{GROW},refresh,prune,sync", "gamma": 20, "subsample": 0.7}),
}


def follow_the_manual(folder):
    """The variables that its commands for TLS set."""
    page = (Path(__file__).parents[3] / "docs" / "cluster.md").read_text()
    [commands] = re.findall(r"```sh\n(openssl .*?)```", page, re.DOTALL)
    folder.mkdir()
    printed = subprocess.run(["bash", "-ec", f"{commands} env"], cwd=folder, capture_output=True, text=True, check=True)
    return dict(re.findall(r"^(DASK_\w+)=(.*)", printed.stdout, re.MULTILINE))


def configured(variables):
    return config.set(config.merge(config.config, config.collect_env(variables)))


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    tls = follow_the_manual(folder / "keys")
    with configured(tls), DaskCluster(folder, "tls", **tls) as started:
        started.add_workers(1, 1, 2)
        yield started


@pytest.fixture(scope="module")
def cluster(dask):
    with Cluster(dask.address, 60) as connected:
        yield connected


def on_cluster(cluster, n_workers, params, parts, schedule, base=None, on_round=lambda *_: None):
    with ClusterLearner(cluster, params, partial(divide, parts, n_workers), base) as learner:
        return run_rounds(learner.start, make_metrics(params), schedule, len(parts) > 1, on_round, None)


def assert_as_on_one_machine(cluster, n_workers, settings, parts, schedule, base=None, **options):
    params = TreeParams.model_validate(settings)
    alone = [replace(part, budget=Budget()) for part in parts]
    expected = train(params, alone[0], schedule, validation=alone[1] if alone[1:] else None, base_model=base)
    outcome = on_cluster(cluster, n_workers, params, parts, schedule, base, **options)
    assert_same_trees(outcome.model, expected.model)
    assert (outcome.best_round, outcome.rounds_run) == (expected.best_round, expected.rounds_run)
    assert outcome.facts.get("nodes_pruned") == expected.facts.get("nodes_pruned")
    assert outcome.history.keys() == expected.history.keys()
    for part, curves in expected.history.items():
        assert outcome.history[part] == {name: pytest.approx(curve, rel=1e-11) for name, curve in curves.items()}
    return outcome


def problem(kind, objective, n_rows, seed=0, weighted=False):
    examples = make_examples(kind, n_rows, objective, seed, weighted)
    if weighted and (starts := examples.targets.group_starts) is not None:
        weights = np.repeat(examples.targets.weights[starts[:-1]], np.diff(starts))
        return replace(examples, targets=replace(examples.targets, weights=weights))
    return examples


@pytest.mark.parametrize(
    ("case", "n_workers"), [("categories", 1), ("gradient-based sample", 1), *product(CASES, [2, 3])]
)
def test_trees_and_scores_are_those_of_one_machine(cluster, case, n_workers):
    (kind, settings), weighted = CASES[case], n_workers == 3
    objective = settings.get("objective", "reg:squarederror")
    parts = [problem(kind, objective, size, seed, weighted) for seed, size in enumerate([9001, 700])]
    assert_as_on_one_machine(cluster, n_workers, settings, parts, Schedule(2))


@pytest.mark.parametrize("weighted", [False, True])
def test_cuts_from_a_sample_of_sorted_rows_with_some_shares_on_disk(cluster, weighted):
    random = np.random.default_rng(0)
    features = np.sort(random.standard_normal((150_000, 12), np.float32), axis=0)
    features[:, 1:6] = random.permutation(features[:, 1:6])
    features[:, 6] = np.arange(len(features)) // 500  # few values in each share, but many in all
    features[:, 7] = np.arange(len(features)) // 5000
    features[-3:, 7] = np.nan
    labels = np.nansum(features / [1, 1, 1, 1, 1, 1, 99, 9, 1, 1, 1, 1], axis=1).astype(np.float32)
    weights = (10 ** random.uniform(-4, 4, len(labels))).astype(np.float32) if weighted else None
    examples = Examples(features, Targets(labels - labels.mean(), weights), budget=Budget(9.5 * MEGABYTE))
    outcome = assert_as_on_one_machine(cluster, 3, {"max_depth": 4}, [examples], Schedule(2))
    assert outcome.facts["from_disk"]


def test_early_stopping_ends_at_the_same_round(cluster):
    parts = [problem("dense", "binary:logistic", 400, seed) for seed in range(2)]
    settings = {"objective": "binary:logistic", "eta": 1, "max_depth": 3, "eval_metric": "auc"}
    assert assert_as_on_one_machine(cluster, 3, settings, parts, Schedule(100, 3)).rounds_run < 100


@pytest.mark.parametrize("settings", [{}, {"process_type": "update", "updater": "refresh,prune", "gamma": 9}])
def test_a_base_model_is_continued_or_reworked(cluster, settings):
    base = train(TreeParams(), make_examples("categorical"), Schedule(3)).model
    parts = [make_examples("categorical", seed=1), make_examples("categorical", seed=2)]
    parts = [replace(part, base_margins=part.targets.labels / 3) for part in parts]
    assert_as_on_one_machine(cluster, 3, settings, parts, Schedule(3), base)


@pytest.mark.parametrize(
    ("kind", "n_rows", "settings"),
    [
        ("dense", (2, 2), {"min_child_weight": 0}),
        ("sparse", (300, 2), {"objective": "binary:logistic", "eval_metric": ["poisson-nloglik", "error"]}),
        ("dense", (300, 2), {"objective": "multi:softprob", "num_class": 3, "eval_metric": ["mlogloss", "aucpr"]}),
        ("dense", (50, 25), {"objective": "rank:ndcg"}),
    ],
)
def test_a_worker_may_have_no_rows(cluster, kind, n_rows, settings):
    whole = problem(kind, settings.get("objective", "reg:squarederror"), 300)
    parts = [rows_within(whole, slice(0, size)) for size in n_rows]
    assert_as_on_one_machine(cluster, 3, settings, parts, Schedule(2))


def test_a_failure_on_one_worker_is_the_jobs_and_frees_the_others(cluster, dask):
    examples = make_examples(objective="binary:logistic")
    examples.targets.labels[1400] = 7
    with pytest.raises(LabelError, match="row 1401 has 7") as caught:
        on_cluster(cluster, 3, TreeParams(objective="binary:logistic"), [examples], Schedule(1))
    assert caught.traceback[-1].name == "check_labels"
    examples.targets.labels[1400] = 3e38
    with pytest.raises(DivergedError):
        on_cluster(cluster, 3, TreeParams(eta=1e30), [examples], Schedule(5))
    until(lambda: not dask.members())


def test_a_tree_takes_a_meeting_for_each_level_and_two_more(cluster, dask):
    params, parts = TreeParams(objective="binary:logistic"), [problem("dense", "binary:logistic", 20_000)]
    with ClusterLearner(cluster, params, partial(divide, parts, 2), None) as learner:
        learner.start(None)
        dask.traffic()
        learner.boost()
        assert sorted((each["call"], each["receive"]) for each in dask.traffic()) == [(0, 0), (1, 8), (1, 8)]


def test_a_call_to_a_member_that_is_gone_is_answered(cluster, dask):
    with cluster.recruit() as squad:
        pass
    until(lambda: not dask.members())
    assert isinstance(squad.lines[0].read_news().exception(30), WorkerLostError)


def test_a_stranger_is_kept_out(cluster, dask, tmp_path):
    assert {worker[:6] for worker in cluster.workers()} == {"tls://"}
    trusting = {name: value for name, value in follow_the_manual(tmp_path / "keys").items() if "CA_FILE" not in name}
    with configured(trusting), pytest.raises(ClusterError, match="TLS"):
        Cluster(dask.address, 1)


def test_the_job_goes_on_without_a_killed_worker(cluster, dask):
    def kill_one(done, _history):
        if done == 3:
            dask.kill(min(dask.workers))

    parts = [problem("missing", "binary:logistic", size) for size in (9000, 500)]
    settings = {"objective": "binary:logistic", "updater": f"{GROW},prune", "gamma": 5} | SAMPLE
    assert_as_on_one_machine(cluster, 3, settings, parts, Schedule(6), on_round=kill_one)
    assert len(cluster.workers()) == 2


def test_a_worker_can_be_stopped_while_its_member_waits(cluster, dask):
    with cluster.recruit() as squad:
        for line in squad.lines:
            line.call(lambda member: member.collect("what nobody sends", lambda: None))
            line.read_news().result(30)
        (worker := dask.workers.popitem()[1]).terminate()
        assert worker.wait(20) is not None
