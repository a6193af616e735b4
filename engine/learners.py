"""The learners, by the name that `booster` gives them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from engine.errors import ParameterError
from engine.ffm.learner import FfmLearner
from engine.ffm.params import FfmParams
from engine.learning import Learner, Model
from engine.linear.learner import LinearLearner
from engine.linear.params import LinearParams
from engine.params import CommonParams, TreeParams
from engine.tree.learner import TreeLearner


class Booster(NamedTuple):
    params: type[CommonParams]
    learner: Callable[..., Learner]


LEARNERS = {
    "gbtree": Booster(TreeParams, TreeLearner),
    "gblinear": Booster(LinearParams, LinearLearner),
    "ffm": Booster(FfmParams, FfmLearner),
}


def parse_params(given: Mapping[str, Any]) -> CommonParams:
    """The parameters of the learner that `booster` names, which is `gbtree` by default."""
    booster = "gbtree" if given.get("booster") is None else given["booster"]
    if not isinstance(booster, str) or booster not in LEARNERS:
        raise ParameterError(f"`booster` cannot be {booster!r:.50}. Use one of: {', '.join(LEARNERS)}.")
    spellings = {name: each.params.spellings() for name, each in LEARNERS.items()}
    for key, value in given.items():
        owners = [name for name, known in spellings.items() if key in known]
        if value is not None and owners and booster not in owners:
            raise ParameterError(
                f"`{key}` is a parameter of `{owners[0]}`, not of `{booster}`. Remove it, or change `booster`."
            )
    try:
        return LEARNERS[booster].params.model_validate(given)
    except ValidationError as failure:
        error = failure.errors()[0]
        if not error["loc"]:
            raise ParameterError(str(error["ctx"]["error"])) from None
        raise ParameterError(f"`{error['loc'][0]}` cannot be {error['input']!r:.80}. {error['msg']}.") from None


def check_continuable(base_model: Model, booster: object) -> None:
    if booster != base_model.params.booster:
        raise ParameterError(
            f"`base_model` is a `{base_model.params.booster}` model, which `{booster!s:.50}` cannot continue. "
            "Leave out `booster` or `base_model`."
        )
