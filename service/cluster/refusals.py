"""What a cluster cannot do, told before the job is queued."""

from importlib.util import find_spec

from engine.errors import ParameterError
from engine.objectives.registry import make_metrics
from engine.params import CommonParams
from service.errors import InvalidInputError
from service.settings import Settings

_OF_GROUPS = "ndcg", "map", "pre"


def require_scheduler(settings: Settings) -> str:
    if not settings.dask_scheduler:
        raise InvalidInputError("This server has no Dask cluster. Set BOOSTYARD_DASK_SCHEDULER, or drop `distributed`.")
    if not find_spec("distributed"):
        raise InvalidInputError("Dask is not installed here. Install boostyard[cluster], or drop `distributed`.")
    return settings.dask_scheduler


def needs_all_rows(params: CommonParams, has_groups: bool) -> str | None:
    """What, if anything, keeps one run from being divided among workers."""
    if params.booster != "gbtree":
        return f"`{params.booster}`"
    if params.objective == "survival:cox":
        return "`survival:cox`, in which each row's gradient depends on all the others,"
    for metric in make_metrics(params):
        if metric.name.startswith(_OF_GROUPS) and metric.name != "mape" and not has_groups:
            return f"`{metric.name}` without `group`, which ranks all rows as one group,"
    return None


def check_distributable(params: CommonParams, has_groups: bool, searches: bool) -> None:
    """A search spreads whole trials, which any learner can do."""
    if params.device != "cpu":
        raise ParameterError(f'A cluster does not train on `device` "{params.device}". Drop it or `distributed`.')
    if not searches and (obstacle := needs_all_rows(params, has_groups)):
        raise ParameterError(f"{obstacle} cannot be divided among the workers of a cluster. Drop `distributed`.")
