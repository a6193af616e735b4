"""What a client asks of a job, and what it is told."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from service.inference.schemas import Scoring
from service.models.references import ModelName
from service.models.schemas import Params, Scores
from service.problems import Problem

MAX_ROUNDS, MAX_FOLDS = 1_000_000, 100

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = "queued", "running"

Rounds = Annotated[int, Field(ge=1, le=MAX_ROUNDS, strict=True)]
MemoryLimit = Annotated[
    int | None,
    Field(
        ge=1,
        le=2**40,
        description="Megabytes for the job's data and working arrays, on each machine. Unset means its own.",
    ),
]


class Validation(BaseModel):
    """Rows that are scored after each round and never trained on. Give one of the fields."""

    model_config = ConfigDict(extra="forbid")

    fraction: float | None = Field(
        None, gt=0, lt=1, description="Hold out this share, drawn by `seed`: of each class, or in whole groups."
    )
    dataset: str | None = Field(None, description="The id of a dataset with the same columns.")
    folds: int | None = Field(
        None,
        ge=2,
        le=MAX_FOLDS,
        strict=True,
        description="Hold out each of this many parts in turn, then refit on all.",
    )

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if [self.fraction, self.dataset, self.folds].count(None) != 2:
            raise ValueError("Give one of `fraction`, `dataset` and `folds`.")
        return self


class TrainRequest(BaseModel):
    """Train a model, and add it to `model` as a new version."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kind: Literal["train", "tune"] = Field("train", description="`tune` searches parameters for `time_limit_seconds`.")
    dataset: str = Field(description="The id of the dataset to learn from.")
    label: str | None = Field(None, description="The column to predict. A LIBSVM file carries its own.")
    model: ModelName = Field(description="The name that gains a version.")
    params: Params = {}
    num_boost_round: Rounds | None = Field(
        None,
        description="Chosen by a no-settings job; the most for a `tune` job. Otherwise 100 if unset, 15 epochs for "
        "`ffm`, or all of the base model under `process_type: update`.",
    )
    validation: Validation | None = None
    early_stopping_rounds: Rounds | None = Field(
        None, description="Stop after this many rounds with no gain in the last `eval_metric`, and keep the best."
    )
    time_limit_seconds: float | None = Field(None, gt=0, description="Stop training then, and keep the best round.")
    features: list[str] | None = Field(None, description="The columns to learn from. Unset means all the others.")
    ignore: list[str] = Field([], description="Columns to leave out.")
    categorical: list[str] = Field([], description="Numeric columns to treat as categories.")
    weight: str | None = Field(None, description="The column of row weights.")
    group: str | None = Field(None, description="The column that tells which rows are ranked against each other.")
    base_margin: str | None = Field(None, description="The column of starting margins. Predictions need it too.")
    base_model: str | None = Field(None, description="A reference to the model to continue from, or to rework.")
    memory_limit_mb: MemoryLimit = None
    distributed: bool = Field(False, description="Train on the configured Dask cluster.")

    @property
    def datasets(self) -> list[str]:
        """The one to learn from, and then any to validate on."""
        return [name for name in (self.dataset, self.validation and self.validation.dataset) if name]

    @property
    def chooses_params(self) -> bool:
        """Of a planned request, in which only a no-settings job or a search leaves the rounds open."""
        return self.kind == "tune" or self.num_boost_round is None


class PredictRequest(Scoring):
    """Score every row of a dataset. `GET /v1/jobs/{id}/result` has the answers."""

    kind: Literal["predict"]
    dataset: str = Field(description="The id of the dataset to score.")
    model: str = Field(description="A reference to the model.")
    memory_limit_mb: MemoryLimit = None
    distributed: bool = Field(False, description="Score on the configured Dask cluster.")


def _kind(request: Any) -> str:
    kind = request.get("kind", "train") if isinstance(request, dict) else getattr(request, "kind", "train")
    return "kind=train" if kind == "tune" else f"kind={kind}"


JobRequest = Annotated[
    Annotated[TrainRequest, Tag("kind=train")] | Annotated[PredictRequest, Tag("kind=predict")],
    Discriminator(
        _kind, custom_error_type="job_kind", custom_error_message='Set `kind` to "train", "tune" or "predict".'
    ),
]


class Progress(BaseModel):
    round: int = Field(0, description="Rounds done, or rows scored by a `predict` job.")
    total: int
    stage: str | None = Field(
        None,
        description="In a job of several runs, such as `search`, `fold 2 of 5` or `refit`. Rounds count within it.",
    )


class Chosen(BaseModel):
    """The settings that the model was trained with, where the request left them open."""

    params: dict[str, Any]
    num_boost_round: int
    target_statistics: list[str] = Field([], description="Columns whose categories were ranked by their rows' labels.")


class TrialSummary(BaseModel):
    number: int = Field(description="Counts from 0.")
    state: Literal["complete", "pruned", "failed"]
    params: dict[str, Any] = Field(description="Those that the search set.")
    score: float | None = Field(description="The last `eval_metric` on held-out rows, at its best.")
    rounds: int = Field(description="The best round, or the last of a trial that was not completed.")
    seconds: float


class Report(BaseModel):
    """The part of a job that changes as it runs."""

    progress: Progress
    history: dict[str, dict[str, list[float | None]]] = Field(
        {}, description="By `train` or `validation`, then by metric: a value per round, or without validation the last."
    )
    best_round: int | None = Field(None, description="Where the model ends, counting this job's rounds from 1.")
    metrics: Scores = Field({}, description="The scores at `best_round`.")
    chosen: Chosen | None = Field(None, description="Of a no-settings or `tune` job.")
    trials: list[TrialSummary] | None = Field(None, description="Of a `tune` job, in the order that they ended.")
    folds: list[dict[str, float | None]] | None = Field(None, description="Each fold's scores at `best_round`.")
    resumed_from: int | None = Field(None, description="The round of the checkpoint that the job last went on from.")
    nodes_pruned: int | None = Field(None, description="Nodes that the `prune` updater removed, if it ran.")
    from_disk: bool | None = Field(None, description="Whether training read from disk to keep to `memory_limit_mb`.")
    model: str | None = Field(None, description="The version made, or the one that a `predict` job uses.")
    seconds: dict[str, float] = Field({}, description="Time spent `queued`, to `prepare`, and to `train` or `predict`.")
    warnings: list[str] = []
    error: Problem | None = None


class _Identity(BaseModel):
    id: str
    status: Status
    created_at: datetime
    request: dict[str, Any] = Field(description="As sent, with defaults filled in and references resolved.")


class Job(Report, _Identity):
    """A request, and what has come of it."""
