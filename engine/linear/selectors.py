"""The order in which a round visits the terms."""

from collections.abc import Callable, Iterator

import numpy as np

from engine.arrays import Float64s, Int64s
from engine.errors import ParameterError
from engine.hashing import Stream, derive_key, uniform
from engine.linear.params import LinearParams

MAX_GREEDY_VISITS = 10**11


def select_terms(
    params: LinearParams, terms: Int64s, round_number: int, urgency: Callable[[], Float64s]
) -> Iterator[Int64s]:
    """Runs of `terms`, each to be stepped before the next is chosen. `urgency` rates them as things then stand."""
    selector = params.feature_selector
    if selector == "cyclic":
        yield terms
    elif selector == "greedy":
        for _ in terms[: params.top_k or None]:
            yield terms[[urgency().argmax()]]
    elif selector == "thrifty":
        yield terms[np.argsort(-urgency(), kind="stable")[: params.top_k or None]]
    else:
        draws = uniform(derive_key(params.seed, Stream.COLUMNS, round_number), terms)
        yield terms[np.argsort(draws) if selector == "shuffle" else (draws * len(terms)).astype(np.int64)]


def check_effort(params: LinearParams, n_terms: int, visits_per_pass: int) -> None:
    """`greedy` passes over all the data for every step, so on wide data a single round could take days."""
    affordable = max(1, MAX_GREEDY_VISITS // visits_per_pass)
    if params.feature_selector == "greedy" and min(params.top_k or n_terms, n_terms) > affordable:
        raise ParameterError(
            f'"greedy" reads all the data for each step, and there are {n_terms:,} coefficients. '
            f'Set `top_k` from 1 to {affordable}, or `feature_selector` to "thrifty".'
        )
