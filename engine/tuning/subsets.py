"""Some rows of a set of examples, read from it only when a learner asks, so that they can be paged as it can."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from engine.arrays import Bools, Float32s, Int64s
from engine.data.matrix import Examples, Matrix, RowSource, SparseMatrix, Targets, load, take_rows

_FEWEST_BATCH_ROWS, _MOST_BATCH_ROWS = 256, 2**16
_BATCHES_IN_BUDGET = 24
_COPIES_IN_BUDGET = 16


def source_of(features: Matrix | RowSource) -> RowSource:
    if isinstance(features, RowSource):
        return features
    if isinstance(features, SparseMatrix):
        n_entries = len(features.values)
        return RowSource(features.shape, lambda start, stop: take_rows(features, np.arange(start, stop)), n_entries)
    return RowSource((features.shape[0], features.shape[1]), lambda start, stop: features[start:stop])


def batches(examples: Examples, start: int = 0, stop: int | None = None) -> Iterator[tuple[slice, Matrix]]:
    """Runs of rows that are small beside the budget."""
    source = source_of(examples.features)
    stop = source.shape[0] if stop is None else stop
    fitting = examples.budget.bytes / _BATCHES_IN_BUDGET * source.shape[0] / source.nbytes
    size = int(max(_FEWEST_BATCH_ROWS, min(fitting, _MOST_BATCH_ROWS)))
    for first in range(start, stop, size):
        yield slice(first, last := min(first + size, stop)), source.read(first, last)


def spending(examples: Examples, spent: int) -> Examples:
    """The same examples, with that many bytes of their budget taken for something else."""
    budget = examples.budget
    return replace(examples, budget=replace(budget, bytes=budget.bytes - spent, reserved=budget.reserved + spent))


def is_small(examples: Examples, copies: int = 1) -> bool:
    """Whether the budget has ample room for so many copies of the features."""
    return _COPIES_IN_BUDGET * copies * source_of(examples.features).nbytes <= examples.budget.bytes


def preloaded(examples: Examples) -> Examples:
    """Many runs will read these rows, so decode them once if there is room."""
    if not (isinstance(examples.features, RowSource) and is_small(examples)):
        return examples
    return spending(replace(examples, features=load(examples.features)), examples.features.nbytes)


def take_targets(targets: Targets, wanted: Bools) -> Targets:
    starts = targets.group_starts
    if starts is not None:
        sizes = np.add.reduceat(wanted, starts[:-1], dtype=np.int64)
        starts = np.concatenate([[0], sizes[sizes > 0].cumsum()])
    return Targets(targets.labels[wanted], None if targets.weights is None else targets.weights[wanted], starts)


def take(examples: Examples, wanted: Bools) -> Examples:
    source, rows = source_of(examples.features), np.flatnonzero(wanted).astype(np.uint32)

    def parts(start: int, stop: int) -> Iterator[tuple[Bools, Matrix]]:
        return ((wanted[run], batch) for run, batch in batches(examples, int(rows[start]), int(rows[stop - 1]) + 1))

    def read(start: int, stop: int) -> Matrix:
        if source.n_entries is not None:
            return _join([take_rows(batch, np.flatnonzero(own)) for own, batch in parts(start, stop)])
        matrix, filled = np.empty((stop - start, source.shape[1]), np.float32, "F"), 0
        for own, batch in parts(start, stop):
            matrix[filled : (filled := filled + int(own.sum()))] = np.asarray(batch).T.compress(own, axis=1).T
        return matrix

    n_entries = source.n_entries and sum(
        int(np.diff(batch.row_starts)[own].sum())
        for own, batch in parts(0, len(rows))
        if isinstance(batch, SparseMatrix)
    )
    return replace(
        examples,
        features=RowSource((len(rows), source.shape[1]), read, n_entries),
        targets=take_targets(examples.targets, wanted),
        base_margins=None if examples.base_margins is None else examples.base_margins[..., wanted],
    )


def _join(parts: list[Matrix]) -> SparseMatrix:
    starts, features, values, widths, fields = zip(*parts, strict=True)
    row_starts = np.concatenate([[0], *map(np.diff, starts)]).cumsum()
    all_fields = None if fields[0] is None else np.concatenate(fields)
    return SparseMatrix(row_starts, np.concatenate(features), np.concatenate(values), widths[0], all_fields)


def slots_of(codes: Float32s) -> Int64s:
    """For looking categories up: 0 for a missing one, else 1 + its code."""
    return np.fmax(codes + 1, 0).astype(np.int64)


def translated(examples: Examples, tables: Mapping[int, Callable[[slice, Int64s], Float32s]]) -> Examples:
    """Each of these categorical columns is replaced by `table(rows, slots)`."""
    source = source_of(examples.features)

    def read(start: int, stop: int) -> Matrix:
        # What a reader has just made is ours to change; a view of a stored matrix is not.
        matrix = np.require(source.read(start, stop), requirements=["OWNDATA", "WRITEABLE"])
        for feature, table in tables.items():
            matrix[:, feature] = table(slice(start, stop), slots_of(matrix[:, feature]))
        return matrix

    return replace(examples, features=RowSource(source.shape, read)) if tables else examples


def forget_unseen(training: Examples, held: Examples) -> tuple[Examples, Examples]:
    """Number the categories as if only the training rows existed. Any other is then missing, as in a prediction."""
    counts = training.category_counts
    if counts is None or not counts.any():
        return training, held
    seen = {int(feature): np.zeros(1 + counts[feature], np.bool_) for feature in np.flatnonzero(counts)}
    for _, batch in batches(training):
        for feature, flags in seen.items():
            flags[slots_of(np.asarray(batch)[:, feature])] = True

    def renumbering(flags: Bools) -> Callable[[slice, Int64s], Float32s]:
        codes = np.append(np.nan, np.where(flags, flags.cumsum() - 1, np.nan)).astype(np.float32)
        return lambda _rows, slots: codes[slots]

    tables = {feature: renumbering(flags[1:]) for feature, flags in seen.items() if not flags[1:].all()}
    counts = counts.copy()
    counts[list(seen)] = [flags[1:].sum() for flags in seen.values()]
    training, held = (replace(translated(part, tables), category_counts=counts) for part in (training, held))
    return training, held
