"""Meetings of more peers than the other tests have workers for: here they are threads, and Dask is left out."""

from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from math import ceil, fsum, log2
from queue import SimpleQueue
from threading import Lock
from types import SimpleNamespace

import numpy as np
import pytest

from engine.cluster.peers import ClusterPeers
from engine.peers import ALONE
from engine.sums import steady_sum


def among(size, work):
    """What `work(peers)` returns on each, and how many messages each sent."""
    boxes, turn, n_sent = defaultdict(SimpleQueue), Lock(), [0] * size

    def box(rank, label):
        with turn:
            return boxes[rank, label]

    def run(rank):
        def send(other, label, content):
            n_sent[rank] += 1
            box(other, label).put(content)
            return Future()

        member = SimpleNamespace(
            address=rank,
            check=lambda: None,
            reach=lambda other: SimpleNamespace(send=lambda *message: send(other, *message)),
            collect=lambda label, _meanwhile: box(rank, label).get(timeout=30),
        )
        return work(ClusterPeers(member, range(size)))

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size))), n_sent


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7, 8, 100])
def test_all_get_everyones_value_once_and_none_sends_much(size):
    results, n_sent = among(size, lambda peers: peers.sum([peers.rank]))
    assert results == [results[0]] * size
    assert sorted(results[0]) == list(range(size))
    assert max(n_sent) == ceil(log2(size))


def test_each_gets_the_pieces_meant_for_it():
    results, _ = among(5, lambda peers: peers.exchange([(peers.rank, other) for other in range(5)]))
    assert results == [[(other, rank) for other in range(5)] for rank in range(5)]


def test_a_steady_sum_is_exact_and_the_same_however_it_is_divided():
    random = np.random.default_rng(0)
    values = (random.standard_normal(50_000) * 10 ** random.uniform(-9, 9, 50_000)).astype(np.float32)
    runs = np.split(random.permutation(values), [0, 7, 20_000, 33_333])
    assert among(5, lambda peers: steady_sum(runs[peers.rank], peers))[0] == [steady_sum(values, ALONE)] * 5
    assert steady_sum(values, ALONE) == pytest.approx(fsum(values.tolist()), rel=1e-15)
