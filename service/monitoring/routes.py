"""/metrics"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from engine.arrays import Float64s
from service.jobs.schemas import Status
from service.monitoring.tally import BOUNDS, ROWS, SECONDS, Labels, Tally
from service.routing import NEEDS_KEY, ServicesDep, problems
from service.services import Services

router = APIRouter(tags=["Health"], dependencies=[NEEDS_KEY], responses=problems(401, 403))

Series = list[tuple[Labels, Float64s]]


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(services: ServicesDep) -> Response:
    """For Prometheus. The totals are those of all the server's API processes."""
    return Response(generate_latest(_Collector(services)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass
class _Collector:
    services: Services

    def collect(self) -> Iterator[Metric]:
        series = [each for memory in self.services.commons.tallies for each in Tally(memory).read().items()]
        yield from _requests(series)
        yield from _predictions([(labels, numbers) for labels, numbers in series if labels.model])
        jobs = GaugeMetricFamily("boostyard_jobs", "Stored jobs.", labels=["status"])
        for status in get_args(Status):
            jobs.add_metric([status], self.services.jobs.count(status))
        yield jobs
        yield GaugeMetricFamily("boostyard_ready", "1 once nothing waits for the compiler.", self.services.is_ready)


def _requests(series: Series) -> Iterator[Metric]:
    by = ["method", "route", "status"]
    requests = CounterMetricFamily("boostyard_requests", "Requests that have ended.", labels=by)
    for values, numbers in _summed(series, by).items():
        requests.add_metric(values, numbers[:SECONDS].sum())
    by = ["method", "route"]
    durations = HistogramMetricFamily("boostyard_request_duration_seconds", "Time spent on a request.", labels=by)
    for values, numbers in _summed(series, by).items():
        buckets = list(zip(map(floatToGoString, BOUNDS), numbers[:SECONDS].cumsum(), strict=True))
        durations.add_metric(values, buckets, numbers[SECONDS])
    yield from (requests, durations)


def _predictions(series: Series) -> Iterator[Metric]:
    requests = CounterMetricFamily("boostyard_prediction_requests", "Requests that were scored.", labels=["model"])
    rows = CounterMetricFamily("boostyard_predicted_rows", "Rows in those requests.", labels=["model"])
    for values, numbers in _summed(series, ["model"]).items():
        requests.add_metric(values, numbers[:SECONDS].sum())
        rows.add_metric(values, numbers[ROWS])
    yield from (requests, rows)


def _summed(series: Series, by: Sequence[str]) -> dict[tuple[str, ...], Float64s]:
    sums: dict[tuple[str, ...], Float64s] = {}
    for labels, numbers in series:
        values = tuple(str(getattr(labels, name)) for name in by)
        sums[values] = sums.get(values, 0) + numbers
    return sums
