"""One and the same forest in each library: written as that library's file, and loaded from it."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import onnxruntime
import xgboost
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType

from benchmarks.contenders import as_matrix
from engine.formats.native import dump_model, load_model
from engine.formats.xgboost_export import export_xgboost
from engine.threads import Team
from engine.tree.forest import LEAF, Forest, slice_forest
from engine.tree.model import TreeModel


class Scorer(NamedTuple):
    """Each takes an array or a scipy CSR matrix, and gives rows first."""

    predict: Callable[[Any], Any]
    explain: Callable[[Any], Any] | None = None


Loader = Callable[[], Scorer]


def loaders(model: TreeModel, category_counts: list[int], is_sparse: bool, team: Team) -> dict[str, Loader]:
    """ONNX has no sparse input, and its converter copies a subtree for each category, so it gets neither."""
    categories = [list(range(count)) or None for count in category_counts]
    names = [f"f{column}" for column in range(model.n_features)]
    exported, native = export_xgboost(model, names, categories), dump_model(model, {})
    text = _as_lightgbm(model, is_sparse)
    found = {
        "boostyard": lambda: _boostyard(native, team),
        "XGBoost": lambda: _xgboost(exported, team.size),
        "LightGBM": lambda: _lightgbm(text, team.size),
    }
    if not is_sparse and not any(category_counts):
        inputs = [("rows", FloatTensorType([None, model.n_features]))]
        graph = convert_xgboost(_booster(exported, 1), initial_types=inputs).SerializeToString()
        found["ONNX Runtime"] = lambda: _onnx(graph, team.size)
    return found


def _boostyard(file: bytes, team: Team) -> Scorer:
    model = load_model(file)[0]
    return Scorer(
        lambda rows: model.objective.transform(model.margins(as_matrix(rows), team=team)).T,
        lambda rows: model.contributions(as_matrix(rows), team=team),
    )


def _booster(file: bytes, threads: int) -> xgboost.Booster:
    booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(file))
    booster.feature_names = None
    return booster


def _xgboost(file: bytes, threads: int) -> Scorer:
    booster = _booster(file, threads)
    return Scorer(booster.inplace_predict, lambda rows: booster.predict(xgboost.DMatrix(rows), pred_contribs=True))


def _lightgbm(text: str, threads: int) -> Scorer:
    booster = lightgbm.Booster(model_str=text)
    return Scorer(
        lambda rows: booster.predict(rows, num_threads=threads),
        lambda rows: booster.predict(rows, num_threads=threads, pred_contrib=True),
    )


def _onnx(graph: bytes, threads: int) -> Scorer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(graph, options)
    wanted = [session.get_outputs()[-1].name]
    return Scorer(lambda rows: session.run(wanted, {"rows": rows})[0])


def _as_lightgbm(model: TreeModel, is_sparse: bool) -> str:
    n_outputs, columns = len(model.intercepts), range(model.n_features)
    objective = f"multiclass num_class:{n_outputs}" if n_outputs > 1 else "regression"
    trees = [
        f"Tree={tree}\n"
        + _lightgbm_tree(
            slice_forest(model.forest, tree, tree + 1), model.intercepts[tree] if tree < n_outputs else 0, is_sparse
        )
        for tree in range(model.forest.n_trees)
    ]
    return (
        f"tree\nversion=v4\nnum_class={n_outputs}\nnum_tree_per_iteration={n_outputs}\nlabel_index=0\n"
        f"max_feature_idx={columns[-1]}\nobjective={objective}\nfeature_names={' '.join(f'f{at}' for at in columns)}\n"
        f"feature_infos={' '.join('none' for _ in columns)}\n"
        f"tree_sizes={' '.join(str(len(tree)) for tree in trees)}\n\n"
        f"{''.join(trees)}end of trees\n"
    )


def _lightgbm_tree(tree: Forest, intercept: float, is_sparse: bool) -> str:
    """LightGBM numbers splits and leaves apart, sends x <= threshold left, and sends a split's categories left too."""
    is_split = tree.left != LEAF
    numbers = np.where(is_split, is_split.cumsum() - 1, -(~is_split).cumsum())
    sets = [tree.categories[start:stop] for start, stop in pairwise(tree.category_starts) if stop > start]
    bitsets = [
        np.packbits(np.bincount(codes, minlength=codes[-1] // 32 * 32 + 32), bitorder="little") for codes in sets
    ]
    has_set, left = np.diff(tree.category_starts)[is_split] > 0, tree.left[is_split]
    missing = 4 if is_sparse else 8  # zero, or NaN
    counts = np.rint(tree.covers * 1000).astype(int)
    fields = {
        "num_leaves": [len(left) + 1],
        "num_cat": [len(sets)],
        "split_feature": tree.features[is_split],
        "threshold": np.where(has_set, has_set.cumsum() - 1, np.nextafter(tree.thresholds[is_split], -np.inf)),
        "decision_type": np.where(has_set, 1, missing + 2 * tree.default_left[is_split]),
        "left_child": numbers[left + has_set],
        "right_child": numbers[left + ~has_set],
        "leaf_value": tree.values[~is_split] + intercept,
        "leaf_count": counts[~is_split],
        "internal_count": counts[is_split],
        "cat_boundaries": np.cumsum([0, *(len(bits) // 4 for bits in bitsets)]),
        "cat_threshold": [word for bits in bitsets for word in bits.view(np.uint32)],
    }
    return "".join(f"{name}={' '.join(map(str, np.array(row).tolist()))}\n" for name, row in fields.items()) + "\n\n"
