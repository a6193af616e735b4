"""All that a run needs to go on from the end of a round, as if it had never stopped."""

from dataclasses import dataclass, field
from typing import Protocol

from engine.learning import History, Snapshot


@dataclass
class Standing:
    """What the round loop itself remembers."""

    rounds_run: int = 0
    best_round: int = 0
    seconds: float = 0.0  # spent so far, which count against the time limit
    history: History = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    standing: Standing
    latest: Snapshot
    best: Snapshot | None  # if the best round so far is an earlier one


class Checkpoints(Protocol):
    """Where one run's checkpoints are kept."""

    def load(self) -> Checkpoint | None:
        """The one to start from."""

    def is_due(self) -> bool:
        """Asked after every round but the last."""

    def save(self, checkpoint: Checkpoint) -> None:
        """Its arrays are the learner's own, and change once this returns. May raise to end the run."""
