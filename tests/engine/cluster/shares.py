"""Shares of examples that are in memory. Workers import this, so it imports no oracle."""

from dataclasses import replace
from functools import partial

import numpy as np

from engine.cluster.shares import divide_rows, targets_within
from engine.data.matrix import RowSource, SparseMatrix, take_rows


def rows_within(examples, run):
    return replace(
        examples,
        features=take_rows(examples.features, np.arange(run.start, run.stop)),
        targets=targets_within(examples.targets, run),
        base_margins=None if examples.base_margins is None else examples.base_margins[run],
    )


def divide(parts, most_workers, _member, n_workers):
    runs = divide_rows([part.targets for part in parts], min(n_workers, most_workers))
    return [partial(open_share, list(map(rows_within, parts, own))) for own in runs]


def open_share(parts, _member, _team):
    def source(features):
        n_entries = len(features.values) if isinstance(features, SparseMatrix) else None
        return RowSource(features.shape, lambda start, stop: take_rows(features, np.arange(start, stop)), n_entries)

    return [replace(part, features=source(part.features)) for part in parts]
