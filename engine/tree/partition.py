"""Keeping a shard's rows grouped by node."""

from engine.arrays import Float32s, Int32s, Int64s, Records, UInt8s, UInt16s, UInt32s
from engine.data.binning import BinnedMatrix
from engine.data.layout import NARROW, WIDE
from engine.data.search import first_at_least
from engine.jit import as_int64, index, inline, kernel, subroutine
from engine.simd import has_avx512, load, store
from engine.tree.forest import LEAF
from engine.tree.grow_vectors import compress, count_bits
from engine.tree.state import Crop, Growth, Shards

_LANES = 16
_SETTLED_ROWS = 8192


@subroutine
def deal_rows(shards: Shards, shard: int, packed: bool) -> None:
    """Put a shard's rows at the root. Those with no gradient, such as unsampled ones, are kept out of histograms."""
    start, stop = shards.bounds[shard], shards.bounds[shard + 1]
    order, spare, quantised = shards.order[start:stop], shards.spare[start:stop], shards.quantised
    n_counted = 0
    if packed:
        for row in range(start, stop):
            n_counted += quantised[index(row)] != 0
    if n_counted == stop - start:
        for position in range(n_counted):
            order[position] = start + position
    else:
        n_counted = 0
        for row in range(start, stop):
            word = quantised[index(row)] if packed else quantised[index(2 * row)] | quantised[index(2 * row + 1)]
            order[index(n_counted)] = spare[index(row - start - n_counted)] = row
            n_counted += word != 0
        _copy(spare, order[n_counted:])
    _set_run(shards.runs, shard, 0, start, start + n_counted)
    _set_run(shards.runs, len(shards.tallies) + shard, 0, start + n_counted, stop)


@subroutine
def route_batch(
    numbers: Int32s, growth: Growth, matrix: BinnedMatrix, shards: Shards, shard: int, sides: UInt8s
) -> None:
    """Send the rows of the given nodes to their children."""
    for number in numbers:
        _split_node(as_int64(number), growth, matrix, shards, shard, sides)


@subroutine
def count_rows(growth: Growth, first: int, runs: Int64s) -> None:
    """Note the size of every node from `first` on. `runs` holds those of the rows that have a gradient."""
    for number in range(first, growth.status[0].n_nodes):
        growth.nodes[number].n_rows = 0
        for shard in range(len(runs)):
            growth.nodes[number].n_rows += runs[shard, number, 1] - runs[shard, number, 0]


@subroutine
def settle_rows(
    growth: Growth, crop: Crop, matrix: BinnedMatrix, shards: Shards, shard: int, sides: UInt8s, margins: Float32s
) -> None:
    """Add each row's leaf to its margin, or if `margins` is empty, note the leaf in `spare`."""
    for out in crop.nodes[: crop.sizes[0]]:
        if out.left != LEAF and not growth.nodes[out.source].partitioned:
            _split_node(as_int64(out.source), growth, matrix, shards, shard, sides)
    _add_leaves(crop.nodes[: crop.sizes[0]], shards, shard, margins)


@kernel
def follow_tree(
    growth: Growth, crop: Crop, matrix: BinnedMatrix, shards: Shards, shard: int, sides: UInt8s, margins: Float32s
) -> None:
    """Settle rows that had no part in growing the tree."""
    start, stop = shards.bounds[shard], shards.bounds[shard + 1]
    for row in range(start, stop):
        shards.order[index(row)] = row
    _set_run(shards.runs, shard, 0, start, stop)
    _set_run(shards.runs, len(shards.tallies) + shard, 0, stop, stop)
    for out in crop.nodes[: crop.sizes[0]]:
        if out.left != LEAF:
            _split_node(as_int64(out.source), growth, matrix, shards, shard, sides)
    _add_leaves(crop.nodes[: crop.sizes[0]], shards, shard, margins)


@subroutine
def _add_leaves(tree: Records, shards: Shards, shard: int, margins: Float32s) -> None:
    """Every leaf has rows all over the shard, so they take turns at a block that stays in the cache."""
    runs, block = shards.runs, max(_SETTLED_ROWS, 64 * len(tree))
    for start in range(shards.bounds[shard], shards.bounds[shard + 1], block):
        for leaf in range(len(tree)):
            if tree[leaf].left != LEAF:
                continue
            number, value = tree[leaf].source, tree[leaf].value
            for strand in range(shard, len(runs), len(shards.tallies)):
                position, stop = runs[strand, number, 0], runs[strand, number, 1]
                while position < stop and shards.order[index(position)] < start + block:
                    if len(margins):
                        margins[shards.order[index(position)]] += value
                    else:
                        shards.spare[shards.order[index(position)]] = leaf
                    position += 1
                runs[strand, number, 0] = position


@subroutine
def _split_node(number: int, growth: Growth, matrix: BinnedMatrix, shards: Shards, shard: int, sides: UInt8s) -> None:
    node, categories, bins = growth.nodes[number], growth.categories[number], matrix.by_column
    column = matrix.layout.columns[node.column]
    for code in range(column.n_bins):
        sides[code] = code >= node.first_right_bin
    for code in categories[: node.n_categories]:
        sides[code] = True
    sides[column.n_bins] = not node.default_left

    for strand in range(shard, len(shards.runs), len(shards.tallies)):
        start, stop = shards.runs[strand, number, 0], shards.runs[strand, number, 1]
        rows, spare = shards.order[start:stop], shards.spare[shards.bounds[shard] :]
        if column.storage == NARROW:
            n_left = _route(bins.narrow[column.place], sides, rows, spare)
        elif column.storage == WIDE:
            n_left = _route(bins.wide[column.place], sides, rows, spare)
        else:
            first, last = bins.sparse_runs[column.place, 0], bins.sparse_runs[column.place, 1]
            _look_up(bins.sparse_rows[first:last], bins.sparse_bins[first:], column.n_bins, rows, shards.sparse_codes)
            n_left = _route(shards.sparse_codes, sides, rows, spare)
        _set_run(shards.runs, strand, node.left, start, start + n_left)
        _set_run(shards.runs, strand, node.left + 1, start + n_left, stop)


@subroutine
def _route(codes: UInt8s | UInt16s, sides: UInt8s, rows: UInt32s, spare: UInt32s) -> int:
    """Move the rows that go left to the front, keeping the order on both sides, and return how many they are."""
    n_right, in_vectors = 0, len(rows) // _LANES * _LANES if has_avx512() else 0
    for position in range(0, in_vectors, _LANES):
        group, right = load(rows, position, _LANES), 0
        for lane in range(_LANES):
            right |= as_int64(sides[codes[rows[index(position + lane)]]]) << lane
        store(rows, position - n_right, compress(group, ~right))
        store(spare, n_right, compress(group, right))
        n_right += count_bits(right)
    # Each row is written to both sides and only one cursor moves, since a branch here would be a coin toss.
    for position in range(in_vectors, len(rows)):
        row = rows[index(position)]
        goes_right = as_int64(sides[codes[row]])
        rows[index(position - n_right)] = spare[index(n_right)] = row
        n_right += goes_right
    _copy(spare, rows[len(rows) - n_right :])
    return len(rows) - n_right


@subroutine
def _look_up(stored_rows: UInt32s, stored_bins: UInt16s, missing_code: int, rows: UInt32s, codes: UInt16s) -> None:
    """Set `codes[row]` for rising `rows` from a sparse column, at a cost that follows the shorter of the two."""
    if not len(rows):
        return
    for row in rows:
        codes[row] = missing_code
    entry, last = first_at_least(stored_rows, 0, rows[0]), first_at_least(stored_rows, 0, rows[-1] + 1)
    if last - entry <= 16 * len(rows):
        # Rows of other nodes are written too. They lie within this shard, and are reset before they are read.
        for position in range(entry, last):
            codes[stored_rows[index(position)]] = stored_bins[index(position)]
        return
    for row in rows:
        entry = first_at_least(stored_rows, entry, row)
        if entry < last and stored_rows[entry] == row:
            codes[row] = stored_bins[entry]


@inline
def _copy(source: UInt32s, out: UInt32s) -> None:
    for position in range(len(out)):
        out[position] = source[position]


@inline
def _set_run(runs: Int64s, strand: int, number: int, start: int, stop: int) -> None:
    runs[strand, number, 0], runs[strand, number, 1] = start, stop
