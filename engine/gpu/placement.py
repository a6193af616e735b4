"""Deciding what stays on the device. Each row's margins and gradients always do; features do if they fit."""

import math
from collections.abc import Callable, Iterable

from engine.budget import MEGABYTE
from engine.data.matrix import Examples
from engine.data.spill import SpillFile
from engine.errors import BudgetError
from engine.gpu.features import Chunk, upload_chunks
from engine.gpu.grower import DeviceGrower
from engine.gpu.pages import bin_resident, bin_to_disk, find_layout, row_bytes
from engine.gpu.runtime import free_bytes
from engine.gpu.split import FOUND
from engine.params import TreeParams
from engine.threads import Team
from engine.tree.grower import Plot, slot_bytes
from engine.tree.placement import Batches

_USABLE_SHARE = 0.9  # the rest is for the driver's own needs, and for nodes
_MOST_CHUNK_BYTES = 256 * MEGABYTE
_MOST_HISTOGRAM_BYTES = 2048 * MEGABYTE
_MOST_BATCH = 256
_MOST_PAGE_ROWS = 2**31 - 1
_ROW_BYTES, _OUTPUT_BYTES = 28, 12  # label, weight, order, leaf and sampled gradients; margin and gradients


class DevicePlacement:
    def __init__(self, params: TreeParams, n_outputs: int, examples: Examples, validation: Examples | None) -> None:
        self._params, self._examples, self._n_rows = params, examples, examples.features.shape[0]
        self._spare = int(_USABLE_SHARE * free_bytes())
        n_validation_rows = validation.features.shape[0] if validation else 0
        kept = self._n_rows * (_ROW_BYTES + _OUTPUT_BYTES * n_outputs) + 4 * n_outputs * n_validation_rows
        self._take(kept, "what it keeps for each row")
        self._chunk_bytes = int(min(_MOST_CHUNK_BYTES, self._spare / 16, examples.budget.bytes / 16))
        self._spare -= 3 * self._chunk_bytes  # one in use, the next, and a page

    def chunks(self, batches: Batches) -> Iterable[Chunk]:
        return upload_chunks(batches, self._chunk_bytes)

    def keep_if_room(self, batches: Batches, shape: tuple[int, int]) -> Callable[[], Iterable[Chunk]]:
        """For rows that are scored every round."""
        if 4 * math.prod(shape) > self._spare:
            return lambda: self.chunks(batches)
        kept = list(self.chunks(batches))
        self._spare -= 4 * math.prod(shape)
        return lambda: kept

    def grower(self, kind: type[DeviceGrower], batches: Batches, team: Team) -> DeviceGrower:
        params, examples, n_rows = self._params, self._examples, self._n_rows
        layout = find_layout(batches, examples, params, team)
        # For each node of a batch there are two jobs, each with a slot, new sums, and candidates for two seats.
        slot = slot_bytes(layout)
        per_node = 4 * slot + 4 * len(layout.columns) * (FOUND.itemsize + 1)
        room = max(per_node + slot, min(_MOST_HISTOGRAM_BYTES, self._spare // 4))
        self._take(room, "its histograms")
        widest_level = 2 ** (min(params.max_depth or 16, 16) - 1)
        batch_size = max(1, min(_MOST_BATCH, widest_level, room // 2 // per_node))
        plot = Plot(layout, params, examples.features.shape, batch_size, room - batch_size * (per_node - 2 * slot))

        if n_rows * row_bytes(layout) <= self._spare and n_rows <= _MOST_PAGE_ROWS:
            self._spare -= n_rows * row_bytes(layout)
            return kind(plot, bin_resident(self.chunks(batches), layout, n_rows))
        pages = bin_to_disk(self.chunks(batches), layout, SpillFile(examples.budget.spill_folder))
        expected = params.subsample * n_rows
        sample_rows = int(1.01 * expected + 6 * expected**0.5)
        sample_bytes = sample_rows * (row_bytes(layout) + 8)
        if params.subsample == 1 or sample_bytes > self._spare or sample_rows > _MOST_PAGE_ROWS:
            return kind(plot, pages)
        self._spare -= sample_bytes
        return kind(plot, pages, sample_rows)

    def _take(self, size: int, purpose: str) -> None:
        if size >= self._spare:
            raise BudgetError(
                f"This job needs {math.ceil(size / MEGABYTE)} MB of the GPU's memory for {purpose}, but only "
                f'{self._spare // MEGABYTE} MB is free. Make the job smaller, or set `device` to "cpu".'
            )
        self._spare -= size
