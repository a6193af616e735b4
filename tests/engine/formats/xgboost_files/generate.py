"""Writes the folder for whichever XGBoost is on the path: tiny models of synthetic data, and what it predicts.

pip install --no-deps --target SOME_FOLDER xgboost==1.7.6
PYTHONPATH=SOME_FOLDER python tests/engine/formats/xgboost_files/generate.py
"""

import json
from pathlib import Path

import numpy as np
import xgboost

CASES = {
    "categorical": {"objective": "binary:logistic", "base_score": 0.3},
    "multiclass": {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "max_depth": 1},
    "poisson": {"objective": "count:poisson"},
    "ranking": {"objective": "rank:ndcg"},
    "dart": {"booster": "dart", "rate_drop": 0.9},
    "pruned": {"tree_method": "exact", "max_depth": 4, "gamma": 3},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.2, 0.8])},
}


def main():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(-9, 9, size=(300, 2)), rng.integers(40, size=300)]).astype(np.float32)
    signal = (rows[:, 0] > 0) + (rows[:, 1] > 4) * (rows[:, 0] < 5) + 1.0 * (rows[:, 2] % 3 == 0)
    classes = (signal + rng.normal(0, 0.5, 300)).round().clip(0, 2)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    asked = np.vstack([rows[:20], [[0, 0, 50], [0, 0, 1000]]])
    folder = Path(__file__).parent / xgboost.__version__
    folder.mkdir(exist_ok=True)
    expected = {"rows": np.where(np.isnan(asked), None, asked).tolist()}
    for name, params in CASES.items():
        if name == "quantiles" and xgboost.__version__ < "2":
            continue
        kinds = {"feature_types": ["q", "q", "c"], "enable_categorical": True} if name == "categorical" else {}
        training = xgboost.DMatrix(rows, classes > 0 if name == "categorical" else classes, **kinds)
        if name == "ranking":
            training.set_group([10] * 30)
        booster = xgboost.train({"tree_method": "hist", "max_depth": 2, "nthread": 1} | params, training, 2)
        booster.save_model(folder / f"{name}.json")
        expected[name] = (
            booster.predict(xgboost.DMatrix(asked, **kinds), strict_shape=True).astype(float).round(7).tolist()
        )
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")))


if __name__ == "__main__":
    main()
