"""Parameters of the linear learner."""

from typing import Literal, Self

from pydantic import model_validator

from engine.params import CommonParams, _declare

_NOT_SMOOTH = "reg:absoluteerror", "reg:quantileerror", "binary:hinge"


class LinearParams(CommonParams):
    """Parameters of linear models."""

    booster: Literal["gblinear"] = _declare("gblinear", "The learner.")
    eta: float = _declare(0.5, "Share of each coordinate's step that is taken.", "eta", "learning_rate", ge=0, lt=2)
    reg_lambda: float = _declare(0.0, "L2 penalty, against the mean loss.", "lambda", "reg_lambda", ge=0, le=1e30)
    reg_alpha: float = _declare(0.0, "L1 penalty, against the mean loss.", "alpha", "reg_alpha", ge=0, le=1e30)
    updater: Literal["shotgun", "coord_descent"] = _declare(
        "shotgun", "Threads update different coefficients without locks, or share the work on one at a time."
    )
    feature_selector: Literal["cyclic", "shuffle", "random", "greedy", "thrifty"] = _declare(
        "cyclic", "The order of coefficients within a round. `shotgun` takes `cyclic` and `shuffle`."
    )
    top_k: int = _declare(0, "Steps per round and output under `greedy` and `thrifty`; 0 is all.", ge=0, lt=2**31)
    tolerance: float = _declare(0.0, "Once a round moves nothing by more than this, later rounds do nothing.", ge=0)
    center: bool = _declare(True, "Move the intercept with each coefficient, as if the columns were centred.")
    enable_categorical: bool = _declare(True, "Accepted from XGBoost configurations; categories are always on.")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.objective in _NOT_SMOOTH:
            remedy = "binary:logistic" if self.objective == "binary:hinge" else "reg:pseudohubererror"
            raise ValueError(
                f"`gblinear` needs a smooth loss, and `{self.objective}` is not one. "
                f'Set `objective` to "{remedy}", or `booster` to "gbtree".'
            )
        if self.updater == "shotgun" and self.feature_selector not in ("cyclic", "shuffle"):
            raise ValueError(
                f'`shotgun` takes the `feature_selector` "cyclic" or "shuffle", not "{self.feature_selector}". '
                'Use one of those, or set `updater` to "coord_descent".'
            )
        if self.top_k and self.feature_selector not in ("greedy", "thrifty"):
            raise ValueError('`top_k` has no effect unless `feature_selector` is "greedy" or "thrifty". Set it to 0.')
        if self.max_delta_step and self.objective != "count:poisson":
            raise ValueError("`max_delta_step` has no effect under `gblinear`, except for `count:poisson`. Remove it.")
        return self
