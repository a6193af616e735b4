"""Lending histogram slots to nodes, from a pool of bounded size."""

from engine.arrays import Record, Records
from engine.jit import subroutine
from engine.tree.state import NONE, Histograms


@subroutine
def free_all_slots(histograms: Histograms, status: Record) -> None:
    status.n_free_slots = len(histograms.owners)
    for slot in range(status.n_free_slots):
        histograms.free_slots[slot] = status.n_free_slots - 1 - slot


@subroutine
def free_slot(histograms: Histograms, status: Record, node: Record) -> None:
    if node.slot != NONE:
        histograms.free_slots[status.n_free_slots] = node.slot
        status.n_free_slots += 1
        node.slot = NONE


@subroutine
def lend_slot(histograms: Histograms, status: Record, nodes: Records, number: int) -> None:
    """If none is free, the least promising waiting node loses its slot. Both its children will then be built."""
    if not status.n_free_slots:
        weakest = NONE
        for owner in histograms.owners:
            waits = nodes[owner].left == NONE and nodes[owner].column != NONE
            if waits and (weakest == NONE or nodes[owner].gain < nodes[weakest].gain):
                weakest = owner
        free_slot(histograms, status, nodes[weakest])
    status.n_free_slots -= 1
    nodes[number].slot = histograms.free_slots[status.n_free_slots]
    histograms.owners[nodes[number].slot] = number
