"""What every objective and metric offers. Per-row arrays are laid out (n_outputs, n_rows)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from engine.arrays import Float32s
from engine.data.matrix import Targets
from engine.threads import Team

Task = Literal["regression", "binary", "multiclass", "ranking"]


class Objective(ABC):
    """A loss. It is built from the parameters and holds no rows."""

    task: Task
    n_outputs: int
    default_metric: str
    leaf_quantiles: tuple[float, ...] = ()
    """If set, one per output: a leaf takes this quantile of its rows' residuals in place of the Newton step."""

    @abstractmethod
    def check(self, targets: Targets) -> None:
        """Raise LabelError, naming the first bad row, if the targets do not suit this loss."""

    @abstractmethod
    def intercepts(self, targets: Targets, base_score: float | None) -> Float32s:
        """The starting margins, (n_outputs,): the link of `base_score`, or else an estimate from the targets."""

    @abstractmethod
    def fill_gradients(self, margins: Float32s, targets: Targets, out: Float32s, round_number: int, team: Team) -> None:
        """Write each row's weighted gradient and hessian into `out`, (n_outputs, n_rows, 2)."""

    @abstractmethod
    def transform(self, margins: Float32s) -> Float32s:
        """Margins on the output scale. Both multi-class objectives give probabilities."""

    def link(self, base_score: float) -> float:
        """The margin that `base_score` stands for. Raises ParameterError if no margin does."""
        return base_score

    def probabilities(self, margins: Float32s) -> Float32s | None:
        """Class probabilities, (n_classes, n_rows), from a classifier that has them."""
        return None


@dataclass(frozen=True)
class Metric:
    name: str
    higher_is_better: bool
    score: Callable[[Float32s, Targets, Team], float]
    """From margins. The result does not depend on the size of the team."""
    check: Callable[[Targets], None] = lambda _targets: None
    """Raises LabelError if the metric has no meaning for these targets, so that a job can fail before it trains."""
