"""The examples in the OpenAPI document. In this order they work, given the id that the upload returns."""

from typing import Any

Examples = dict[str, Any]

_DATASET = "ds_..."
_HOUSES = "rooms,district,price\n" + "".join(
    f"{rooms},{district},{base + 40 * rooms}\n"
    for district, base in (("north", 100), ("harbour", 180))
    for rooms in range(1, 7)
)

TABLE: Examples = {"houses": {"summary": "House prices", "value": _HOUSES}}

JOB: Examples = {
    "least": {"summary": "The least a job needs", "value": {"dataset": _DATASET, "label": "price", "model": "houses"}},
    "early_stopping": {
        "summary": "Parameters and early stopping",
        "value": {
            "dataset": _DATASET,
            "label": "price",
            "model": "houses",
            "params": {"eta": 0.1, "max_depth": 3, "eval_metric": ["mae"], "monotone_constraints": {"rooms": 1}},
            "num_boost_round": 500,
            "early_stopping_rounds": 20,
            "validation": {"fraction": 0.2},
        },
    },
    "prune": {
        "summary": "Refresh and prune a stored model",
        "value": {
            "dataset": _DATASET,
            "model": "houses",
            "base_model": "houses@1",
            "params": {"process_type": "update", "updater": "refresh,prune", "gamma": 10},
        },
    },
    "predict": {"summary": "Score a dataset", "value": {"kind": "predict", "dataset": _DATASET, "model": "houses"}},
}

ROWS: Examples = {
    "named": {"summary": "Rows by column name", "value": {"rows": [{"rooms": 3, "district": "harbour"}]}},
    "ordered": {"summary": "Rows in feature order", "value": {"rows": [[3, "harbour"], [None, "north"]]}},
}
ROWS_AS_CSV: Examples = {"file": {"summary": "Rows as a file", "value": "district,rooms\nharbour,3\n"}}
TENSORS: Examples = {
    "columns": {
        "summary": "One tensor for each feature",
        "value": {
            "inputs": [
                {"name": "rooms", "datatype": "FP32", "shape": [2], "data": [3, None]},
                {"name": "district", "datatype": "BYTES", "shape": [2], "data": ["harbour", "north"]},
            ]
        },
    }
}

ALIAS: Examples = {"first": {"summary": "Point at version 1", "value": {"version": 1}}}
EVALUATION: Examples = {"houses": {"summary": "With the model's own metrics", "value": {"dataset": _DATASET}}}

REFERENCE: Examples = {"houses": {"value": "houses"}}
ALIAS_NAME: Examples = {"production": {"value": "production"}}
