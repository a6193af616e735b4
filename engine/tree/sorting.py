"""Sorting inside kernels, for the few hundred keys that a categorical split needs in order."""

from engine.arrays import Int64s
from engine.jit import index, subroutine


@subroutine
def sort_keys(keys: Int64s, spare: Int64s) -> None:
    """A merge sort, whose inner loop has no branch to mispredict."""
    source, target = keys, spare[: len(keys)]
    width, swapped = 1, False
    while width < len(keys):
        for start in range(0, len(keys), 2 * width):
            middle, stop = min(start + width, len(keys)), min(start + 2 * width, len(keys))
            left, right = start, middle
            while (left < middle) & (right < stop):
                first, second = source[index(left)], source[index(right)]
                target[index(left + right - middle)] = min(first, second)
                left, right = left + (first <= second), right + (first > second)
            rest = left if left < middle else right
            for position in range(left + right - middle, stop):
                target[index(position)] = source[index(rest)]
                rest += 1
        source, target = target, source
        width, swapped = 2 * width, not swapped
    if swapped:
        for position in range(len(keys)):
            keys[position] = source[position]


@subroutine
def sort_smallest(keys: Int64s, count: int, out: Int64s, spare: Int64s) -> None:
    """Start `out` with the `count` smallest keys in order, without sorting them all.

    Deal the keys into piles. The count-th smallest of the piles' minima is a limit that few other keys are under.
    """
    n_piles = 2 * count + 2
    for pile in range(n_piles):
        out[pile] = keys[pile]
    for start in range(n_piles, len(keys), n_piles):
        dealt = keys[start : start + n_piles]
        for pile in range(len(dealt)):
            out[pile] = min(out[pile], dealt[pile])
    sort_keys(out[:n_piles], spare)
    limit, n_kept = out[count - 1], 0
    for key in keys:
        out[index(n_kept)] = key
        n_kept += key <= limit
    sort_keys(out[:n_kept], spare)
