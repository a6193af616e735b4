import pytest

from engine.errors import ParameterError
from engine.learners import LEARNERS, parse_params
from engine.training import Schedule, train
from tests.engine.linear.problems import examples_of, fit


@pytest.mark.parametrize("booster", [*LEARNERS, None])
def test_the_booster_chooses_the_parameters(booster):
    params = parse_params({"booster": booster, "max_depth": None})
    assert (type(params), params.booster) == (LEARNERS[booster or "gbtree"].params, booster or "gbtree")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"booster": "dart"}, "one of: gbtree, gblinear"),
        ({"booster": ["gbtree"]}, "one of: gbtree, gblinear"),
        ({"booster": "gblinear", "process_type": "update"}, "parameter of `gbtree`, not of `gblinear`"),
        ({"feature_selector": "cyclic"}, "parameter of `gblinear`, not of `gbtree`"),
    ],
)
def test_a_wrong_booster_or_another_ones_parameter_is_refused(given, message):
    with pytest.raises(ParameterError, match=message):
        parse_params(given)


def test_a_model_is_continued_only_by_its_own_booster():
    examples = examples_of([[0], [1]], [0, 1])
    with pytest.raises(ParameterError, match="`gblinear` model, which `gbtree` cannot continue"):
        train(parse_params({}), examples, Schedule(1), base_model=fit(examples, 1))
