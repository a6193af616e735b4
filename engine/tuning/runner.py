"""The one way in which a job starts a run, however many it needs."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from engine.checkpoint import Checkpoints
from engine.data.matrix import Examples
from engine.learning import History, Model
from engine.params import CommonParams
from engine.training import Outcome, Schedule, train

Listener = Callable[[str | None, int, int, History], None]
"""Hears the stage, its rounds done, their total and the run's history so far. May raise to abandon the job."""


@dataclass(frozen=True)
class Runner:
    train: Callable[..., Outcome] = train  # or anything that is called like it
    threads: int = 1
    listener: Listener = lambda _stage, _done, _total, _history: None
    stage: str | None = None

    def at(self, stage: str) -> Self:
        return replace(self, stage=stage)

    def run(
        self,
        params: CommonParams,
        examples: Examples,
        schedule: Schedule,
        validation: Examples | None = None,
        base_model: Model | None = None,
        checkpoints: Checkpoints | None = None,
    ) -> Outcome:
        return self.train(
            params,
            examples,
            schedule,
            validation=validation,
            base_model=base_model,
            threads=self.threads,
            on_round=lambda done, history: self.listener(self.stage, done, schedule.rounds, history),
            checkpoints=checkpoints,
        )


class Deadline:
    """Without a limit it never passes, so nothing then depends on the clock."""

    def __init__(self, seconds: float | None) -> None:
        self._end = time.monotonic() + (math.inf if seconds is None else seconds)

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    @property
    def has_passed(self) -> bool:
        return self.left <= 0

    def share(self, part: float = 1) -> float | None:
        """A part of the time left, as a `Schedule` takes it. Any run may do one round."""
        return None if self._end == math.inf else max(part * self.left, 1e-9)
