"""Compiling the kernels for pages beforehand. During a job, the compiler's memory would break the budget."""

import math

import numpy as np

from engine.data.matrix import Examples, RowSource, Targets
from engine.data.pages import write_pages
from engine.params import TreeParams
from engine.threads import SOLO
from engine.tree.grow_paged import PagedGrower
from engine.tree.grow_sampled import SampledGrower
from engine.tree.grower import Plot


def warm_paging() -> None:
    values, params = np.arange(8, dtype=np.float32), TreeParams()
    source = RowSource((8, 1), lambda start, stop: values[start:stop, None])
    pages = write_pages(source, Examples(source, Targets(values)), 4, params.max_bin, 0, math.inf, SOLO)
    plot, gradients = Plot(pages[0].layout, params, source.shape, 1), np.ones((8, 2), np.float32)
    gradients[:, 0] = values - 4
    for grower in PagedGrower(plot, pages, SOLO, 1), SampledGrower(plot, pages, SOLO, 1, 8):
        grower.grow(0, gradients, np.uint64(0), 1.0, np.zeros(8, np.float32))
