"""Every objective, with settings that differ from the defaults."""

from engine.objectives.registry import OBJECTIVES

_SETTINGS = {
    "binary:logistic": {"scale_pos_weight": 2.0},
    "count:poisson": {"max_delta_step": 0.5},
    "multi:softprob": {"num_class": 3},
    "multi:softmax": {"num_class": 3},
    "reg:pseudohubererror": {"huber_slope": 2.0},
    "reg:quantileerror": {"quantile_alpha": [0.25, 0.75]},
    "reg:tweedie": {"tweedie_variance_power": 1.25},
    "rank:ndcg": {"ndcg_exp_gain": False, "lambdarank_pair_method": "mean", "lambdarank_num_pair_per_sample": 3},
}
EVERY_OBJECTIVE = {name: {"objective": name, **_SETTINGS.get(name, {})} for name in OBJECTIVES if name != "reg:linear"}


def predictions(model, rows):
    """As XGBoost gives them with `strict_shape`."""
    outputs = model.objective.transform(model.margins(rows)).T
    return outputs.argmax(axis=1)[:, None] if model.params.objective == "multi:softmax" else outputs
