"""What a training run asks of its members. Each function runs on a worker, on all of them at once."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from engine.cluster.errors import WorkerLostError
from engine.cluster.member import Address, Member
from engine.cluster.peers import ClusterPeers
from engine.cluster.share_learner import ShareLearner
from engine.cluster.shares import Divide, Share
from engine.data.matrix import Examples, Matrix, RowSource
from engine.learning import Scores, Snapshot
from engine.objectives.base import Metric
from engine.objectives.registry import make_metrics, make_objective
from engine.params import TreeParams
from engine.training import check_targets, team_for
from engine.tree.forest import Forest
from engine.tree.model import TreeModel

Result = TypeVar("Result")


class _Run(NamedTuple):
    learner: ShareLearner
    metrics: list[Metric]
    parts: list[Examples]
    peers: ClusterPeers


class Boosted(NamedTuple):
    forest: Forest | None  # from the first member only
    checksum: int
    nodes_pruned: int


def make_shares(member: Member, divide: Divide, n_workers: int) -> int:
    """On the first member alone. It hands them out itself, so that no row passes through the job's process."""
    member.kept = divide(member, n_workers)
    return len(member.kept)


def set_up(
    member: Member, addresses: Sequence[Address], params: TreeParams, base: TreeModel | None, resumed: Snapshot | None
) -> Snapshot:
    peers, team = ClusterPeers(member, addresses), team_for(params, member.threads)
    shares, member.kept = member.kept or [None] * peers.size, None
    share: Share = peers.exchange(shares)[0]
    del shares
    parts = [_joined(part, member, peers) for part in share(member, team)]
    objective, metrics = make_objective(params), make_metrics(params)
    check_targets(parts, objective, metrics)
    learner = ShareLearner(params, objective, parts[0], parts[1] if parts[1:] else None, base, team, resumed)
    member.kept = _Run(learner, metrics, parts, peers)
    start, facts = learner.snapshot()
    return Snapshot(start, facts | {"from_disk": peers.combine(facts["from_disk"], max)})


def boost(member: Member) -> Boosted:
    run = _run_of(member)
    run.learner.boost()
    done = run.learner.last_round
    checksum = zlib.crc32(b"".join(array.tobytes() for array in done.forest))
    return Boosted(None if run.peers.rank else done.forest, checksum, done.nodes_pruned)


def evaluate(member: Member) -> Scores:
    run = _run_of(member)
    return run.learner.evaluate(run.metrics)


def visit_validation(member: Member, visit: Callable[[Examples, int], Result]) -> list[Result]:
    run = _run_of(member)
    return [visit(part, run.peers.size) for part in run.parts[1:] if len(part.targets.labels)]


def _run_of(member: Member) -> _Run:
    if not isinstance(member.kept, _Run):  # Dask has made the member anew, on a worker that restarted in its place
        raise WorkerLostError
    return member.kept


def _joined(part: Examples, member: Member, peers: ClusterPeers) -> Examples:
    source = part.features
    assert isinstance(source, RowSource)

    def read(start: int, stop: int) -> Matrix:
        member.check()
        return source.read(start, stop)

    return replace(part, features=replace(source, read=read), targets=replace(part.targets, peers=peers))
