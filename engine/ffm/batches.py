"""Rows, encoded once if they fit in memory, and else anew for each pass, a batch at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from engine.arrays import Int64s
from engine.data.matrix import Matrix, RowSource, SparseMatrix
from engine.ffm.encoding import Encoding, Rows
from engine.ffm.tokens import WHOLE_NUMBER
from engine.threads import Team

_BATCH_BYTES = 64 << 20
_STRETCHES = 8
"""A batch is drawn from this many places in the data, lest a sorted file teach one thing at a time."""
_BYTES_PER_TOKEN = 64  # read, tokenised, sorted and encoded


class Batches:
    def __init__(self, features: Matrix | RowSource, room: float) -> None:
        """`room` is how many bytes a batch may take while it is worked on."""
        self._features, self.n_rows = features, features.shape[0]
        if isinstance(features, SparseMatrix):
            self._n_tokens = len(features.values)
        elif isinstance(features, RowSource) and features.n_entries is not None:
            self._n_tokens = features.n_entries
        else:
            self._n_tokens = WHOLE_NUMBER * self.n_rows * features.shape[1]
        row_bytes = _BYTES_PER_TOKEN * (1 + self._n_tokens / max(1, self.n_rows))
        self._batch_rows = max(1, int(min(room, _BATCH_BYTES) / row_bytes))
        self._whole: Rows | None = None
        is_roomy = not isinstance(features, RowSource) and room > self.encoded_bytes
        self.runs = self._cut(max(1, self.n_rows) if is_roomy else self._batch_rows)

    @property
    def encoded_bytes(self) -> int:
        """The most that all rows take when encoded."""
        return int(8 * self._n_tokens + 32 * self.n_rows)

    @property
    def reads_source(self) -> bool:
        return self._whole is None and isinstance(self._features, RowSource)

    def read(self, start: int, stop: int) -> Matrix:
        features = self._features
        if isinstance(features, RowSource):
            return features.read(start, stop)
        if isinstance(features, SparseMatrix):
            return features._replace(row_starts=features.row_starts[start : stop + 1])
        return features[start:stop]

    def hold(self, encoding: Encoding, team: Team) -> None:
        """Encode all rows now, and keep them."""
        self._whole = self._encode(self.runs, encoding, team)

    def encoded(
        self, encoding: Encoding, team: Team, shuffler: np.random.Generator | None = None
    ) -> Iterator[tuple[slice | Int64s, Rows]]:
        """Every row once. Each batch comes with the numbers of its rows."""
        if self._whole is not None:
            yield slice(None), self._whole
        elif shuffler is None:
            for run in self._cut(self._batch_rows):
                yield slice(*run), self._encode([run], encoding, team)
        else:
            stretches = shuffler.permutation(self._cut(max(1, self._batch_rows // _STRETCHES)))
            for drawn in np.array_split(stretches, -(-len(stretches) // _STRETCHES)):
                runs = sorted(drawn.tolist())
                yield np.concatenate([np.arange(*run) for run in runs]), self._encode(runs, encoding, team)

    def _cut(self, length: int) -> list[tuple[int, int]]:
        return list(pairwise([*range(0, self.n_rows, length), self.n_rows]))

    def _encode(self, runs: list[tuple[int, int]], encoding: Encoding, team: Team) -> Rows:
        parts = [encoding.encode(self.read(start, stop), team) for start, stop in runs]
        if len(parts) == 1:
            return parts[0]
        for part, before in zip(parts[1:], np.cumsum([len(part.values) for part in parts]), strict=False):
            part.spans[:] += before
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))
