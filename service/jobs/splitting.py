"""Which rows are held out for validation."""

import numpy as np

from engine.arrays import Bools, UInt16s
from service.errors import InvalidInputError
from service.models.labelled import Labelled


def held_out_rows(labelled: Labelled, by_class: bool, fraction: float, seed: int) -> Bools:
    """Whole groups if there are any; or else `fraction` of each class, or of all rows."""
    if labelled.groups is not None:
        return _draw(np.zeros(labelled.groups.max() + 1, np.uint16), fraction, seed)[labelled.groups]
    strata = np.rint(labelled.labels).astype(np.uint16) if by_class else np.zeros(len(labelled.labels), np.uint16)
    return _draw(strata, fraction, seed)


def _draw(strata: UInt16s, fraction: float, seed: int) -> Bools:
    """A stratum of two or more has a member on each side. A stratum of one is kept for training."""
    sizes = np.bincount(strata)
    if sizes.max() < 2:
        raise InvalidInputError(
            "`validation.fraction` needs at least two rows of one class, or two groups. Leave it out, or add data."
        )
    members = np.argsort(strata, kind="stable")
    random, held = np.random.default_rng(seed % 2**64), np.zeros(len(strata), np.bool_)
    for start, size in zip(sizes.cumsum() - sizes, sizes, strict=True):
        if size > 1:
            share = min(max(round(size * fraction), 1), size - 1)
            held[members[start + random.choice(size, share, replace=False, shuffle=False)]] = True
    return held
