import pytest
from pydantic import ValidationError

from engine.linear.params import LinearParams


def test_defaults_and_aliases_are_xgboosts():
    params = LinearParams.model_validate({"reg_alpha": 2, "top_k": None})
    assert (params.eta, params.reg_lambda, params.reg_alpha, params.updater) == (0.5, 0, 2, "shotgun")
    assert LinearParams.model_validate(params.model_dump()) == params


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"feature_selector": "greedy"}, '"cyclic" or "shuffle", not "greedy"'),
        ({"feature_selector": "thrifty"}, '"cyclic" or "shuffle", not "thrifty"'),
        ({"feature_selector": "random"}, '"cyclic" or "shuffle", not "random"'),
        ({"objective": "reg:absoluteerror"}, "`reg:absoluteerror` is not one"),
        ({"objective": "reg:quantileerror"}, "`reg:quantileerror` is not one"),
        ({"objective": "binary:hinge"}, "`binary:hinge` is not one"),
        ({"top_k": 3}, "`top_k` has no effect"),
        ({"max_delta_step": 1}, "`max_delta_step` has no effect"),
        ({"max_depth": 3}, "`max_depth`"),
        ({"eta": 2}, "less than 2"),
    ],
)
def test_what_cannot_work_is_refused_by_name(given, message):
    with pytest.raises(ValidationError, match=message):
        LinearParams.model_validate(given)
