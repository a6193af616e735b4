import resource
import signal
from dataclasses import replace

import numpy as np
import pytest

from engine.data.matrix import Examples, Targets
from engine.errors import BudgetError, SpillError
from engine.params import TreeParams
from engine.sampling.compact import SamplePage
from engine.training import Schedule, train
from engine.tree import placement
from engine.tree.grow_paged import PagedGrower
from tests.engine.tree.problems import KINDS, assert_same_trees, fit, make_examples, on_disk
from tests.engine.tree.test_growth import VARIED


@pytest.fixture
def paged(monkeypatch):
    """Makes the features look too large for 100 MB, and the pages small. Counts the passes over them."""
    passes, visit = [], PagedGrower._visit
    monkeypatch.setattr(placement, "_RESIDENT_GROWER_ROW_BYTES", 10_000)
    monkeypatch.setattr(placement, "_MOST_PAGE_ROWS", 2300)
    monkeypatch.setattr(PagedGrower, "_visit", lambda self, work: passes.append(visit(self, work)))
    return passes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", VARIED, ids=str)
def test_paged_and_resident_trees_are_identical(settings, kind, paged):
    objective = settings.get("objective", "reg:squarederror")
    examples = make_examples(kind, 10_000, objective, weighted=objective != "rank:ndcg")
    assert_same_trees(fit(examples, 3, **settings), fit(on_disk(examples, 100), 3, threads=2, **settings))
    assert paged


@pytest.mark.parametrize("method", ["uniform", "gradient_based"])
def test_a_sample_is_compacted_into_memory_unless_it_overflows(method, paged, monkeypatch):
    examples, settings = make_examples("categorical", 10_000), {"subsample": 0.2, "sampling_method": method}
    expected = fit(examples, 3, **settings)
    assert_same_trees(expected, fit(on_disk(examples, 100), 3, threads=2, **settings))
    assert len(paged) == 3
    monkeypatch.setattr("engine.tree.grow_sampled.SamplePage", lambda layout, _capacity: SamplePage(layout, 10))
    assert_same_trees(expected, fit(on_disk(examples, 100), 3, **settings))
    assert len(paged) > 30


def test_validation_continuing_and_updating_work_on_pages(paged):
    examples, held = (
        make_examples("missing", 10_000, "multi:softprob"),
        make_examples("missing", 3000, "multi:softprob", 1),
    )
    base = fit(examples, 2, objective="multi:softprob", num_class=3)
    for changes in ({}, {"process_type": "update", "updater": "refresh,prune", "gamma": 9}):
        params = TreeParams.model_validate(base.params.model_dump() | changes)
        resident = train(params, examples, Schedule(2), validation=held, base_model=base)
        outcome = train(params, on_disk(examples, 100), Schedule(2), validation=on_disk(held, 100), base_model=base)
        assert_same_trees(resident.model, outcome.model)
        assert resident.history == outcome.history


def test_quantiles_are_found_in_several_passes_when_the_sample_is_large(rng):
    features = rng.standard_normal((30_000, 60), np.float32)
    examples, reads = Examples(features, Targets(features[:, :9].sum(axis=1))), []
    limited = on_disk(examples, 9)
    source = replace(limited.features, read=lambda *rows: reads.append(rows) or features[slice(*rows)])
    assert_same_trees(fit(examples, 2, max_bin=64), fit(replace(limited, features=source), 2, max_bin=64))
    assert reads.count(reads[0]) > 3
    assert max(stop - start for start, stop in reads) < 6000


def test_a_budget_too_small_for_the_rows_is_refused_with_the_amount():
    with pytest.raises(BudgetError, match=r"needs 9 MB .* only 5 MB"):
        fit(on_disk(make_examples(n_rows=100_000), 5))


def test_pages_leave_nothing_on_disk(paged, tmp_path):
    listings = []
    examples = on_disk(make_examples(n_rows=10_000), 100, tmp_path)
    train(TreeParams(), examples, Schedule(1), on_round=lambda *_: listings.append(list(tmp_path.iterdir())))
    assert paged
    assert listings == [[]], "pages have no name even while in use, so a crash cannot leave them behind"


def test_a_full_disk_is_a_clear_failure(paged, tmp_path):
    examples = on_disk(make_examples(n_rows=10_000), 100, tmp_path)
    fit(examples, 1)  # the compiler writes files too
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(SpillError, match="Free some disk space"):
            fit(examples, 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
