"""Each stage on its own, against the CPU's."""

import numpy as np
import pytest

from engine.data.binning import bin_matrix
from engine.data.columns import by_column
from engine.data.matrix import Examples, Targets
from engine.gpu.buffer import Buffer
from engine.gpu.features import upload_chunks
from engine.gpu.gradients import gradient_filler, has_device_gradients
from engine.gpu.grower import DeviceGrower
from engine.gpu.pages import bin_resident
from engine.gpu.predict import add_margins
from engine.gpu.runtime import SIMULATED, device
from engine.gpu.sampling import make_device_sampler
from engine.params import TreeParams
from engine.sampling.samplers import make_sampler
from engine.threads import SOLO
from engine.tree.grow_resident import ResidentGrower
from engine.tree.grower import Plot
from tests.gpu.problems import N_ROWS, OBJECTIVES, fit, make_examples

KEY = np.uint64(2**64 - 5)


def bin_both_ways(features, category_counts=None, max_bin=256):
    examples = Examples(features, Targets(np.zeros(len(features), np.float32)), category_counts)
    matrix = bin_matrix(by_column(features), examples, max_bin, 0, SOLO)
    chunks = upload_chunks(lambda: iter([features]), features.nbytes // 3)
    return matrix, bin_resident(chunks, matrix.layout, len(features))


@pytest.mark.parametrize(("order", "max_bin"), [("C", 256), ("F", 400)])
def test_bins_are_the_cpus(order, max_bin, rng):
    n_rows = 4 * N_ROWS
    features = rng.standard_normal((n_rows, 10)).astype(np.float32, order=order)
    features[:, 1], features[:, 2] = rng.integers(-1, 7, n_rows), rng.integers(0, 300, n_rows)
    features[:, 3] = rng.integers(0, 256, n_rows)
    features[:, 4:][rng.random((n_rows, 6)) < 0.1] = np.nan
    matrix, (page,) = bin_both_ways(features, np.int32([0, 5, 300] + [0] * 7), max_bin)
    bins, narrow = page.open(), matrix.by_column.narrow
    np.testing.assert_array_equal(bins.narrow.read(), narrow)
    np.testing.assert_array_equal(bins.wide.read(), matrix.by_column.wide)
    np.testing.assert_array_equal(bins.words.read().view(np.uint8)[:, : len(narrow)], narrow.T)


def assert_same_histograms(features, gradients, max_depth, max_bin=256):
    """Grows one tree each way. Returns whether its units were packed."""
    matrix, pages = bin_both_ways(features, max_bin=max_bin)
    params, n_cells = TreeParams(max_depth=max_depth), 2 * matrix.layout.n_cells
    on_cpu, on_device = (Plot(matrix.layout, params, features.shape, 4) for _ in range(2))
    ResidentGrower(on_cpu, matrix, SOLO, 1).grow(0, gradients, KEY, 1.0)
    status, grower, histograms = on_cpu.growth.status[0], DeviceGrower(on_device, pages), {}

    def examine(jobs):
        DeviceGrower.examine(grower, jobs)
        slots = grower._slots.read()
        for number in {*jobs["built"], *jobs["derived"]} - {-1}:
            histograms[number] = slots[on_device.growth.nodes["slot"][number]]

    grower.examine = examine
    grower.grow(0, Buffer.of(gradients), KEY, 1.0, Buffer((len(features),), np.float32))
    for field in ("packed", "gradient_unit", "hessian_unit"):
        assert on_device.growth.status[0][field] == status[field]
    if max_depth == 1:  # the CPU has kept only the last histograms
        np.testing.assert_array_equal(histograms[0], on_cpu.histograms.cells[0, :n_cells])

    whole = np.rint(gradients / [status["gradient_unit"], status["hessian_unit"]]).astype(np.int64)
    codes, nodes = [*matrix.by_column.wide, *matrix.by_column.narrow], on_device.growth.nodes
    rows_at = {0: np.arange(len(features))}
    for number in sorted(histograms):
        rows, expected = rows_at[number], np.zeros((n_cells // 2, 2), np.int64)
        for first_cell, own_codes in zip(matrix.layout.columns["first_cell"], codes, strict=True):
            np.add.at(expected, first_cell + own_codes[rows], whole[rows])
        np.testing.assert_array_equal(histograms[number], expected.ravel())
        if (node := nodes[number])["left"] > 0:
            right = codes[node["column"]][rows] >= node["first_right_bin"]
            rows_at[node["left"]], rows_at[node["left"] + 1] = rows[~right], rows[right]
    assert len(histograms) == 2**max_depth - 1
    return status["packed"]


def random_gradients(rng, n_rows):
    return np.column_stack([rng.standard_normal(n_rows), rng.uniform(0.5, 2, n_rows)]).astype(np.float32)


def test_histograms_are_exact_at_every_node(rng):
    """Two groups of narrow columns and a wide one, in units that need several limbs."""
    n_rows = 300 if SIMULATED else 1_000_000
    features = rng.integers(0, 6, (n_rows, 19)).astype(np.float32)
    features[:, 4] = np.arange(n_rows) % 300
    gradients = random_gradients(rng, n_rows)
    gradients[:, 0] += 9 * (features[:, [0, 18, 9]] > [1, 2, 3]) @ [4, 2, 1] - 30
    gradients[::7] = 0
    gradients[1, 1] = 1e7
    gradients[:, 0] *= gradients[:, 1]
    assert not assert_same_histograms(features, gradients, 2 if SIMULATED else 3, max_bin=400)


def test_histograms_are_exact_with_a_whole_warp(rng, monkeypatch):
    """Each thread of a warp goes through a row in an order of its own."""
    monkeypatch.setattr(device(), "threads", max(32, device().threads))
    features = rng.integers(0, 256 if not SIMULATED else 9, (N_ROWS, 16)).astype(np.float32)
    assert_same_histograms(features, random_gradients(rng, N_ROWS), 1)


def test_packed_histograms_are_exact_where_32_bits_would_overflow(rng, monkeypatch):
    monkeypatch.setattr(device(), "blocks", 1)
    n_rows = max(N_ROWS, 8192)
    features = np.float32(rng.random((n_rows, 1)) < 0.05)
    gradients = np.column_stack([rng.uniform(-1, -0.8, n_rows), np.ones(n_rows)]).astype(np.float32)
    assert assert_same_histograms(features, gradients, 1)


@pytest.mark.parametrize("name", [name for name, objective in OBJECTIVES.items() if has_device_gradients(objective)])
def test_gradients_are_the_cpus(name, rng):
    objective, targets = OBJECTIVES[name], make_examples(objective=name).targets
    if name in ("reg:squarederror", "multi:softmax"):
        targets = Targets(targets.labels)
    margins = rng.standard_normal((objective.n_outputs, N_ROWS), np.float32)
    expected = np.empty((*margins.shape, 2), np.float32)
    objective.fill_gradients(margins, targets, expected, 0, SOLO)
    out = Buffer(expected.shape, np.float32)
    gradient_filler(objective, targets, Buffer.of(margins), out)()
    np.testing.assert_allclose(out.read(), expected, rtol=1e-5, atol=0 if SIMULATED else 1e-4)


@pytest.mark.parametrize("method", ["uniform", "gradient_based"])
def test_samplers_draw_the_cpus_rows(method, rng):
    params, gradients = TreeParams(subsample=0.3, sampling_method=method), random_gradients(rng, N_ROWS)
    gradients[:, 0] **= 3
    drawn = make_device_sampler(params, N_ROWS, SOLO)(Buffer.of(gradients), KEY).read()
    expected = make_sampler(params, N_ROWS, SOLO)(gradients, KEY)
    assert np.mean(~np.isclose(drawn, expected, rtol=0 if SIMULATED else 1e-5, atol=0)) <= 1e-4


@pytest.mark.parametrize("kind", ["categorical", "sparse"])
def test_margins_have_the_cpus_bits(kind):
    model = fit("cpu", make_examples(kind, "multi:softprob"), 3, objective="multi:softprob", num_class=3).model
    features = make_examples(kind, seed=1).features
    if kind == "categorical":
        features[:9, 2] = [-1, 20, 1e9] * 3  # categories that the model has never seen
    margins = Buffer.of(model.starting_margins(N_ROWS))
    add_margins(model.forest, upload_chunks(lambda: iter([features]), 6 * N_ROWS), margins)
    np.testing.assert_array_equal(margins.read(), model.margins(features))
