"""Parameters of field-aware factorization machines."""

from typing import Literal, Self

from pydantic import model_validator

from engine.params import CommonParams, _declare

SQUARED = ("reg:squarederror", "reg:linear")
LOGISTIC = ("binary:logistic", "binary:logitraw", "reg:logistic")


class FfmParams(CommonParams):
    """Parameters of field-aware factorization machines."""

    booster: Literal["ffm"] = _declare("ffm", "The learner.")
    factors: int = _declare(4, "Length of a feature's vector for each field.", ge=1, le=1024)
    optimizer: Literal["sgd", "adagrad", "ftrl"] = _declare(
        "adagrad", "`ftrl` is FTRL for the weights and AdaGrad for the factors."
    )
    eta: float = _declare(0.3, "Learning rate.", "eta", "learning_rate", gt=0)
    reg_lambda: float = _declare(0.0, "L2 penalty on a feature, at each of its rows.", "lambda", "reg_lambda", ge=0)
    shrinkage: float = _declare(1.0, "L2 penalty that holds rare features back most. 0 turns it off.", ge=0)
    eps: float = _declare(0.03, "AdaGrad: where the sum of squared gradients starts.", gt=0)
    power_t: float = _declare(0.1, "SGD: the rate at row t is `eta` / t^`power_t`.", ge=0, le=1)
    ftrl_alpha: float = _declare(0.3, "FTRL: learning rate of the weights.", gt=0)
    ftrl_beta: float = _declare(0.3, "FTRL: damps the first steps.", gt=0)
    lambda1: float = _declare(0.001, "FTRL: L1 penalty on the weights.", ge=0)
    lambda2: float = _declare(0.0001, "FTRL: L2 penalty on the weights.", ge=0)
    hash_bits: int | None = _declare(None, "Features share at most 2^`hash_bits` entries.", ge=1, le=31)
    max_bin: int = _declare(16, "Most knots for a numeric column.", ge=2, le=65_535)
    normalize: bool = _declare(True, "Scale each row to unit length.")

    @model_validator(mode="after")
    def _check_loss(self) -> Self:
        if self.objective not in SQUARED + LOGISTIC:
            raise ValueError(
                f"`ffm` learns numbers and two classes, not {self.objective!r}. "
                f"Use another `booster`, or set `objective` to one of: {', '.join(SQUARED + LOGISTIC)}."
            )
        if self.max_delta_step:
            raise ValueError("`max_delta_step` has no effect under `ffm`. Remove it.")
        return self
