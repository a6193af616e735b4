"""How much memory a job may use for its data and working arrays."""

import math
from dataclasses import dataclass
from pathlib import Path

from engine.errors import BudgetError

MEGABYTE = 2**20


@dataclass(frozen=True)
class Budget:
    bytes: float = math.inf
    spill_folder: Path | None = None  # for what does not fit; the system's temporary folder if None
    reserved: int = 0  # what the caller has already taken from the user's limit

    def require(self, needed: float, purpose: str) -> None:
        if needed > self.bytes:
            raise BudgetError(
                f"This job needs {math.ceil((needed + self.reserved) / MEGABYTE)} MB for {purpose}, but may use only "
                f"{int((self.bytes + self.reserved) / MEGABYTE)} MB. Raise `memory_limit_mb`, or make the job smaller."
            )


UNLIMITED = Budget()
