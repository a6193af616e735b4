"""Checks on a model that came from a file. Kernels do not test bounds, so they rely on every one of these."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from engine.arrays import Int64s
from engine.data.matrix import MAX_CATEGORIES
from engine.errors import ModelFileError, ParameterError
from engine.learners import parse_params
from engine.objectives.registry import make_objective
from engine.params import CommonParams, TreeParams
from engine.tree.forest import EMPTY_FOREST, LEAF, Forest
from engine.tree.model import TreeModel

MAX_FEATURES = 2**24 + 1
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

Arrays = dict[str, NDArray[Any]]


def damaged(fault: str) -> ModelFileError:
    return ModelFileError(f"The model file is damaged: {fault}. Save or export the model again.")


def require(condition: Any, fault: str) -> None:
    """Refuse the file unless `condition`, a truth value or an array of them, holds throughout."""
    if not np.all(condition):
        raise damaged(fault)


def check_width(n_features: int, max_features: int) -> None:
    if not 1 <= n_features <= max_features:
        raise ModelFileError(f"The model has {n_features:,} features, and must have from 1 to {max_features:,}.")


def usable_params(given: Mapping[str, Any]) -> tuple[CommonParams, int]:
    """A file's parameters, and the number of outputs that they imply."""
    try:
        params = parse_params(given)
        return params, make_objective(params).n_outputs
    except ParameterError as error:
        raise ModelFileError(f"The model file has a setting that cannot be used. {error}") from None


def checked_model(
    params: TreeParams, n_features: int, intercepts: NDArray[Any], forest: Forest, round_starts: NDArray[Any]
) -> TreeModel:
    """The model with these parts, or a ModelFileError. Call `usable_params` and `check_width` first."""
    model = TreeModel(params, n_features, intercepts, forest, round_starts)
    n_outputs = model.objective.n_outputs
    check_vector("intercepts", intercepts, np.float32, n_outputs)
    _check_layout(forest)
    check_vector("round_starts", round_starts, np.int64, round_starts.size)
    _check_offsets("round_starts", round_starts, forest.n_trees, least_step=0)
    _check_links(forest)
    _check_categories(forest)
    require((forest.outputs >= 0) & (forest.outputs < n_outputs), "a tree adds to an output that does not exist")
    require((forest.features >= 0) & (forest.features < n_features), "a node names a feature that does not exist")
    _check_numbers(model)
    return model


def check_vector(name: str, array: NDArray[Any], dtype: DTypeLike, length: int) -> None:
    require(array.dtype == dtype and array.shape == (length,), f"`{name}` must hold {length} of {np.dtype(dtype)}")


def _check_offsets(name: str, offsets: Int64s, total: int, least_step: int) -> None:
    fault = f"`{name}` must rise from 0 to {total}"
    require(len(offsets) and offsets[0] == 0 and offsets[-1] == total, fault)
    require((offsets >= 0) & (offsets <= total), fault)  # or a difference could overflow
    require(np.diff(offsets) >= least_step, fault)


def _check_layout(forest: Forest) -> None:
    n_trees, n_nodes, n_categories = forest.outputs.size, forest.left.size, forest.categories.size
    lengths = {
        "tree_starts": n_trees + 1,
        "outputs": n_trees,
        "rates": n_trees,
        "category_starts": n_nodes + 1,
        "categories": n_categories,
    }
    for name, array in forest._asdict().items():
        check_vector(name, array, getattr(EMPTY_FOREST, name).dtype, lengths.get(name, n_nodes))
    require(max(n_nodes, n_categories) < 2**29, "it has too many nodes or categories")
    _check_offsets("tree_starts", forest.tree_starts, n_nodes, least_step=1)
    _check_offsets("category_starts", forest.category_starts, n_categories, least_step=0)
    require(forest.default_left.view(np.uint8) <= 1, "a default direction is neither left nor right")


def _check_links(forest: Forest) -> None:
    """Children that come after their parent rule out cycles; one parent each then makes every tree a tree."""
    splits = np.flatnonzero(forest.left != LEAF)
    trees = np.repeat(np.arange(forest.n_trees), np.diff(splits.searchsorted(forest.tree_starts)))
    children = forest.tree_starts[trees] + forest.left[splits]
    require(children > splits, "a child comes before its parent")
    require(children + 1 < forest.tree_starts[trees + 1], "a child lies outside its tree")
    arrivals = np.bincount(np.concatenate([forest.tree_starts[:-1], children, children + 1]), None, len(forest.left))
    require(arrivals == 1, "a node has two parents, or none")


def _check_categories(forest: Forest) -> None:
    sizes, codes = np.diff(forest.category_starts), forest.categories
    require(sizes[forest.left == LEAF] == 0, "a leaf has categories")
    if np.any((codes < 0) | (codes >= MAX_CATEGORIES)):
        raise ModelFileError(f"The model has a category code outside 0 to {MAX_CATEGORIES - 1:,}. Use dense codes.")
    in_order = np.concatenate([[True], codes[1:] > codes[:-1], [True]])
    in_order[forest.category_starts] = True
    require(in_order, "a node's categories repeat or are out of order")


def _check_numbers(model: TreeModel) -> None:
    forest = model.forest
    is_numeric_split = (forest.left != LEAF) & (np.diff(forest.category_starts) == 0)
    for name, numbers in {
        "an intercept": model.intercepts,
        "a threshold": forest.thresholds[is_numeric_split & (forest.thresholds != np.inf)],  # present or missing
        "a leaf value": forest.values,
        "a weight": forest.weights,
        "a gain": forest.gains,
        "a cover": forest.covers,
    }.items():
        require(np.isfinite(numbers), f"{name} is not a finite number")
    require(np.abs([forest.gains, forest.covers]) < 1e250, "a gain or cover is too large to sum")
    require(np.isnan(forest.rates) | (np.isfinite(forest.rates) & (forest.rates >= 0)), "a learning rate is impossible")
    largest_leaves = np.maximum.reduceat(np.abs(forest.values), forest.tree_starts[:-1])
    largest_margins = np.abs(model.intercepts) + np.bincount(forest.outputs, largest_leaves, len(model.intercepts))
    require(largest_margins <= LARGEST_FLOAT32, "its leaves add up to more than float32 holds")
