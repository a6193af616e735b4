"""Running, following, listing and cancelling jobs."""

import secrets
import sys
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

import typer

from service.cli.client import Client, CommandError, RefusedError, connect, route
from service.cli.options import DEFAULT_URL, AsJson, JobId, Limit, Url
from service.cli.terminal import Document, present, print_facts, print_table, progress_bar, spell, tell, warn

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def listing(
    status: Annotated[Status | None, typer.Option(help="List only these.")] = None,
    limit: Limit = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""

    def cells(job: Document) -> list[str]:
        return [job["id"], job["request"]["kind"], job["status"], _model(job), job["created_at"][:19]]

    with connect(url) as client:
        jobs = client.items("jobs", limit, status=status)
        present(
            jobs, as_json, lambda _: print_table(["id", "kind", "status", "model", "created (UTC)"], map(cells, jobs))
        )


def wait(job: JobId, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Follow a job to its end, and fail if it does. Ctrl-C leaves it running."""
    with connect(url) as client:
        conclude(follow(client, client.get("jobs", job)), as_json)


def cancel(job: JobId, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Stop a job that is queued or running."""
    with connect(url) as client:
        present(client.call("POST", route("jobs", job, "cancel")), as_json, print_job)


def submit(client: Client, request: Document) -> Document:
    """Ctrl-C may come before the job's id does. The same key then fetches the id, so that no job is left running."""
    post = partial(client.call, "POST", route("jobs"), request, headers={"idempotency-key": secrets.token_hex()})
    try:
        return post()
    except KeyboardInterrupt:
        with suppress(RefusedError):
            _abandon(client, post())
        raise


def see_through(client: Client, job: Document) -> Document:
    """Follow a job of our own, which Ctrl-C cancels."""
    try:
        tell(f"Started {job['id']}.")
        return follow(client, job)
    except KeyboardInterrupt:
        _abandon(client, job)
        raise


def _abandon(client: Client, job: Document) -> None:
    try:
        client.call("POST", route("jobs", job["id"], "cancel"))
        tell(f"Cancelled {job['id']}.")
    except RefusedError as refusal:
        tell(str(refusal))


def follow(client: Client, job: Document) -> Document:
    seconds = 0.2 if sys.stderr.isatty() else 20  # either way, the server answers as soon as the job ends
    with progress_bar() as advance:
        while job["status"] in ("queued", "running"):
            advance(_doing(job), job["progress"]["round"], job["progress"]["total"])
            job = client.get("jobs", job["id"], wait=seconds)
    return job


def _doing(job: Document) -> str:
    progress = job["progress"]
    latest = {metric: curve[-1] for metric, curve in job["history"].get("validation", {}).items() if curve}
    return f"{progress.get('stage') or job['status']} {progress['round']:,}/{progress['total']:,}  {spell(latest)}"


def conclude(job: Document, as_json: bool) -> None:
    warn(job["warnings"])
    present(job, as_json, lambda _: print_facts(_facts(job)))
    require_success(job)


def require_success(job: Document) -> None:
    if job["status"] == "failed":
        raise CommandError(f"{job['id']} failed. {job['error']['detail']}")
    if job["status"] == "cancelled":
        raise CommandError(f"{job['id']} was cancelled.")


def print_job(job: Document) -> None:
    print_facts(_facts(job) | {"warnings": job["warnings"], "error": job["error"] and job["error"]["detail"]})


def _facts(job: Document) -> Document:
    chosen = job.get("chosen")
    return {
        "job": job["id"],
        "status": job["status"],
        "progress": _doing(job) if job["status"] == "running" else None,
        "dataset": job["request"]["dataset"],
        "model": _model(job),
        "trials": len(job.get("trials") or ()) or None,
        "chosen": chosen and chosen["params"],
        "rounds": chosen["num_boost_round"] if chosen else job["best_round"],
        **job["metrics"],
        "seconds": job["seconds"],
    }


def _model(job: Document) -> str:
    return str(job["model"] or job["request"]["model"])
