"""A `predict` job on a cluster. Workers read and score runs of rows, and only the answers come back."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from engine.cluster.connection import Cluster
from engine.cluster.member import Member
from engine.threads import Team
from service.cluster.access import Errand
from service.files import FileStore
from service.jobs.preparation import read_model
from service.jobs.schemas import PredictRequest
from service.jobs.scoring import rows_per_batch, score_rows
from service.models.bundle import Bundle
from service.tables.encode import Encoder
from service.tables.findings import Findings


class _Run(NamedTuple):
    group: int
    offset: int  # within the row group
    n_rows: int
    first_row: int  # in the dataset


class _Desk(NamedTuple):
    files: FileStore
    bundle: Bundle
    team: Team


def score_on_cluster(
    cluster: Cluster, errand: Errand, request: PredictRequest, bundle: Bundle
) -> tuple[Iterator[pa.Table], Encoder]:
    """The answers in order, and an encoder that then has the warnings."""
    encoder = Encoder(bundle.layout.inputs, request.absent == "missing")

    def answers() -> Iterator[pa.Table]:
        [runs] = cluster.spread(_plan_runs, [None], errand, request)
        for scored, findings in cluster.spread(_score_run, runs, errand, request):
            encoder.findings.add(findings)
            encoder.findings.refuse_doubt(encoder.delimiter)
            yield scored

    return answers(), encoder


def _desk(member: Member, errand: Errand) -> _Desk:
    if member.kept is None:
        files = errand.files(member)
        bundle = read_model(errand.attempt, files)
        assert bundle
        member.kept = _Desk(files, bundle, Team(member.threads))
    return member.kept  # type: ignore[no-any-return]


def _plan_runs(member: Member, _: None, errand: Errand, request: PredictRequest) -> list[_Run]:
    files, bundle, _team = _desk(member, errand)
    step, starts = rows_per_batch(request, bundle, errand.megabytes(member)), files.table(request.dataset).starts
    return [
        _Run(group, first - start, min(step, stop - first), first)
        for group, (start, stop) in enumerate(pairwise(starts.tolist()))
        for first in range(start, stop, step)
    ]


def _score_run(member: Member, run: _Run, errand: Errand, request: PredictRequest) -> tuple[pa.Table, Findings]:
    files, bundle, team = _desk(member, errand)
    encoder = Encoder(bundle.layout.inputs, request.absent == "missing")
    with files.row_groups(request.dataset, range(run.group, run.group + 1)).group(0) as batch:
        scored = score_rows(request, bundle, encoder, batch.slice(run.offset, run.n_rows), run.first_row, team)
    return scored, encoder.findings
