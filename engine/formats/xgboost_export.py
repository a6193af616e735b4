"""Writing a model as XGBoost JSON, in a form that versions 1.7 to 3.2 all read alike."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Bools, Float64s, Int32s
from engine.errors import NotExportableError
from engine.formats.validation import LARGEST_FLOAT32
from engine.formats.xgboost_layout import (
    INT64_CATEGORIES,
    OBJECTIVE_SETTINGS,
    UNSET_PAIR_COUNT,
    WHOLE_NAMES,
    base_score_near,
    margins_from_base_scores,
)
from engine.learning import Model
from engine.linear.model import LinearModel
from engine.params import CommonParams
from engine.tree.forest import LEAF, Forest, slice_forest
from engine.tree.model import TreeModel

Json = dict[str, Any]
CategoryNames = Sequence[str | int] | None

_NO_PARENT = 2**31 - 1
_FLOAT32_ROUNDING, _TOLERATED_ERROR = 2.0**-24, 1e-3
# XGBoost forbids three symbols in a feature's name, and its JSON reader knows few escapes.
_NAME_REPAIRS = str.maketrans(
    {"[": "(", "]": ")", "<": "lt"} | {chr(code): "_" for code in range(32) if chr(code) not in "\t\n\r"}
)


def export_xgboost(
    model: Model, feature_names: Sequence[str], categories: Sequence[CategoryNames], *, base_margin: bool = False
) -> bytes:
    """`categories` has each categorical feature's names in the order of their codes, and None for other features.

    Set `base_margin` if every prediction will be given one, in place of the intercepts.
    """
    if not isinstance(model, TreeModel | LinearModel):
        raise NotExportableError(f"XGBoost has no `{model.params.booster}` models. Export with `format=native`.")
    params, n_outputs = model.params, len(model.intercepts)
    objective = "reg:squarederror" if params.objective == "reg:linear" else params.objective
    # Up to 3.0 there is one base score for all outputs. What it cannot express goes into first leaves, or biases.
    base_score = base_score_near(objective, float(model.intercepts[0]) if len(set(model.intercepts)) == 1 else 0.0)
    remainders = model.intercepts.astype(np.float64) - margins_from_base_scores(objective, np.array([base_score]))
    if base_margin:
        remainders[:] = 0
    if isinstance(model, TreeModel):
        booster, categorical = _trees(model, remainders, categories)
    else:
        booster, categorical = _linear(model, remainders, feature_names), model.category_counts > 0
    is_multiclass = model.objective.task == "multiclass"
    learner = {
        "attributes": {WHOLE_NAMES: "utf-8"} if "cats" in booster else {},
        "feature_names": _allowed_names(feature_names),
        "feature_types": np.where(categorical, "c", "float").tolist() if categorical.any() else [],
        "gradient_booster": {"name": params.booster, "model": booster},
        "learner_model_param": {
            "base_score": str(base_score),
            "boost_from_average": "0",
            "num_class": str(n_outputs if is_multiclass else 0),
            "num_feature": str(model.n_features),
            "num_target": str(1 if is_multiclass else n_outputs),
        },
        "objective": _objective(objective, params),
    }
    return json.dumps({"version": [3, 1, 0], "learner": learner}, ensure_ascii=False, separators=(",", ":")).encode()


def at_columns(model: Model, columns: Int32s) -> Model:
    """The same model for a wider matrix, in which its features, all numeric, are at `columns`."""
    width = int(columns.max()) + 1

    def widen(values: NDArray[Any]) -> Any:
        wider = np.zeros((width, *values.shape[1:]), values.dtype)
        wider[columns] = values
        return wider

    if isinstance(model, TreeModel):
        forest = model.forest._replace(features=columns[model.forest.features] * (model.forest.left != LEAF))
        return replace(model, n_features=width, forest=forest)
    if isinstance(model, LinearModel):
        per_feature = "category_counts", "weights", "means", "deviations"
        return replace(model, **{field: widen(getattr(model, field)) for field in per_feature})
    return model


def _linear(model: LinearModel, remainders: Float64s, names: Sequence[str]) -> Json:
    if model.category_counts.any():
        name = names[int(model.category_counts.argmax())]
        raise NotExportableError(
            f"XGBoost's `gblinear` takes no categories, and {name!r} is categorical. "
            "Train with it in `ignore` or as 0/1 columns, or export with `format=native`."
        )
    sizes, biases = np.abs(model.weights), model.biases + remainders
    if (sizes > LARGEST_FLOAT32).any() or (np.abs(biases) > LARGEST_FLOAT32).any():
        raise NotExportableError("A coefficient is beyond XGBoost's float32. Export with `format=native`.")
    offsets, spread = np.abs(model.means) * sizes.max(axis=1), model.deviations @ sizes.max(axis=1)
    if offsets.sum() * _FLOAT32_ROUNDING > _TOLERATED_ERROR * spread > 0:
        name = names[int(offsets.argmax())]
        raise NotExportableError(
            f"XGBoost sums in float32, and {name!r} is so far from 0 that predictions would change. "
            "Subtract a typical value from it and train again, or export with `format=native`."
        )
    return {"boosted_rounds": model.n_rounds, "weights": _floats(np.append(model.weights, biases))}


def _trees(model: TreeModel, remainders: Float64s, categories: Sequence[CategoryNames]) -> tuple[Json, Bools]:
    """The booster, and which features are categorical."""
    forest = _add_to_first_trees(model.forest, remainders)
    has_names = [names is not None for names in categories]
    categorical = np.array(has_names)
    categorical[forest.features[np.diff(forest.category_starts) > 0]] = True
    per_round = model.params.num_parallel_tree
    booster: Json = {
        "gbtree_model_param": {"num_trees": str(forest.n_trees), "num_parallel_tree": str(per_round)},
        "iteration_indptr": model.round_starts.tolist(),
        "tree_info": forest.outputs.tolist(),
        "trees": [
            _tree(slice_forest(forest, tree, tree + 1), tree, model.n_features) for tree in range(forest.n_trees)
        ],
    }
    if categorical.any() and np.array_equal(categorical, has_names):
        booster["cats"] = _category_names(categories)
    return booster, categorical


def _add_to_first_trees(forest: Forest, remainders: Float64s) -> Forest:
    values = forest.values.copy()
    for output in np.flatnonzero(np.abs(remainders) > 1e-6):
        trees = np.flatnonzero(forest.outputs == output)
        if not len(trees):
            raise NotExportableError(
                "XGBoost needs a tree to carry each intercept. Set `num_boost_round` to 1 or more."
            )
        nodes = slice(*forest.tree_starts[trees[0] : trees[0] + 2])
        values[nodes] += remainders[output] * (forest.left[nodes] == LEAF)
    return forest._replace(values=values)


def _tree(tree: Forest, number: int, n_features: int) -> Json:
    is_leaf, set_sizes = tree.left == LEAF, np.diff(tree.category_starts)
    splits, with_sets = np.flatnonzero(~is_leaf), np.flatnonzero(set_sizes)
    parents = np.full(len(is_leaf), _NO_PARENT)
    parents[tree.left[splits]] = parents[tree.left[splits] + 1] = splits
    return {
        "id": number,
        "tree_param": {
            "num_nodes": str(len(is_leaf)),
            "num_feature": str(n_features),
            "num_deleted": "0",
            "size_leaf_vector": "1",
        },
        "left_children": tree.left.tolist(),
        "right_children": np.where(is_leaf, LEAF, tree.left + 1).tolist(),
        "parents": parents.tolist(),
        "split_indices": tree.features.tolist(),
        "split_type": np.sign(set_sizes).tolist(),
        "default_left": tree.default_left.astype(int).tolist(),
        "split_conditions": _floats(np.select([is_leaf, set_sizes == 0], [tree.values, tree.thresholds])),
        "base_weights": _floats(tree.weights),
        "loss_changes": _floats(tree.gains),
        "sum_hessian": _floats(tree.covers),
        "categories_nodes": with_sets.tolist(),
        "categories_segments": tree.category_starts[with_sets].tolist(),
        "categories_sizes": set_sizes[with_sets].tolist(),
        "categories": tree.categories.tolist(),
    }


def _floats(numbers: NDArray[Any]) -> list[float]:
    """Floats that print with the fewest digits that identify a float32."""
    return list(map(float, numbers.clip(-LARGEST_FLOAT32, LARGEST_FLOAT32).astype(np.float32).astype(str).tolist()))


def _objective(name: str, params: CommonParams) -> Json:
    if name not in OBJECTIVE_SETTINGS:
        return {"name": name}
    block, settings = OBJECTIVE_SETTINGS[name]
    values = dict(params) | {
        "max_delta_step": params.step_limit,
        "lambdarank_num_pair_per_sample": params.lambdarank_num_pair_per_sample or UNSET_PAIR_COUNT,
    }
    texts = {key: str(int(values[key]) if isinstance(values[key], bool) else values[key]) for key in settings}
    before_version_2: Json = {"lambda_rank_param": {}} if name.startswith("rank:") else {}
    return {"name": name, block: texts, **before_version_2}


def _allowed_names(names: Sequence[str]) -> list[str]:
    if all(name == f"f{feature}" for feature, name in enumerate(names)):
        return []  # these are XGBoost's defaults, and with names it would refuse a plain matrix
    allowed = [name.translate(_NAME_REPAIRS) for name in names]
    name, count = Counter(allowed).most_common(1)[0]
    if count > 1:
        raise NotExportableError(
            f"XGBoost forbids [, ] and < in names, and without them two features are both called {name!r}. "
            "Rename one, or list it in `ignore`."
        )
    return allowed


def _category_names(categories: Sequence[CategoryNames]) -> Json:
    """The block by which XGBoost 3.1 and later give a data frame's categories the codes that the trees expect."""
    encodings: list[Json] = []
    sorted_codes: list[int] = []
    for names in categories:
        keys: list[Any] = list(names or ())
        if keys and all(type(name) is int and -(2**63) <= name < 2**63 for name in keys):
            encodings.append({"type": INT64_CATEGORIES, "values": keys})
        else:
            keys = [str(name).encode() for name in keys]
            offsets = [0, *accumulate(map(len, keys))] if keys else []
            encodings.append({"offsets": offsets, "values": np.frombuffer(b"".join(keys), np.int8).tolist()})
        sorted_codes += sorted(range(len(keys)), key=keys.__getitem__)
    segments = [0, *accumulate(len(names or ()) for names in categories)]
    return {"enc": encodings, "feature_segments": segments, "sorted_idx": sorted_codes}
