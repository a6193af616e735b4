"""The commands that run on the server's machine.

Imports are late, so that the other commands start quickly and the kernel cache is chosen before any kernel is declared.
"""

from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from service.settings import Settings

DataDir = Annotated[Path | None, typer.Option(help="Where all is kept.", show_default="boostyard-data")]
Workers = Annotated[int | None, typer.Option(help="Jobs that run at once.", show_default="1")]


def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")] = None,
    data_dir: DataDir = None,
    workers: Workers = None,
    api_processes: Annotated[int | None, typer.Option(help="Processes that answer requests.", show_default="1")] = None,
) -> None:
    """Start the API and its workers. Every setting is also an environment variable, such as BOOSTYARD_PORT."""
    from service.settings import is_loopback

    settings = _read_settings(host=host, port=port, data_dir=data_dir, workers=workers, api_processes=api_processes)
    if not (settings.api_key or is_loopback(settings.host)):
        reason = "Anyone who can reach that address could use the server. Set BOOSTYARD_API_KEY, or use 127.0.0.1."
        raise typer.BadParameter(reason, param_hint="--host")
    _prepare(settings)

    from service.server import run_server

    run_server(settings)


def worker(data_dir: DataDir = None, workers: Workers = None) -> None:
    """Run jobs, with no API. It shares a server's data folder, or its database and file store."""
    settings = _read_settings(data_dir=data_dir, workers=workers)
    if not settings.workers:
        raise typer.BadParameter("With 0, nothing would run. Use 1 or more.", param_hint="--workers")
    _prepare(settings)

    import asyncio

    from service.jobs.standalone import run_workers

    raise typer.Exit(0 if asyncio.run(run_workers(settings)) else 1)


def compile_kernels() -> None:
    """Fill the kernel cache for this CPU, so that the first start is quick."""
    from engine.warmup import warm_training
    from service.tables.scoring import warm_readers

    warm_training()
    warm_readers()


def _read_settings(**given: Any) -> "Settings":
    from pydantic import ValidationError

    from service.settings import Settings

    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as failure:
        error = failure.errors()[0]
        raise typer.BadParameter(f"{error['msg']}.", param_hint=f"BOOSTYARD_{error['loc'][0]}".upper()) from None


def _prepare(settings: "Settings") -> None:
    """Refuse now, in plain words, a folder or a store that cannot be used."""
    from service.bucket import check_bucket
    from service.database import open_database
    from service.errors import StoreUnavailableError
    from service.kernel_cache import prepare_kernel_cache

    try:
        _make_writable(settings.data_dir)
        prepare_kernel_cache(settings)
    except OSError as failure:
        raise typer.BadParameter(f"It cannot be written to: {failure}.", param_hint="--data-dir") from None
    try:
        open_database(settings.database).dispose()
        if settings.storage_url:
            check_bucket(settings.storage_url)
    except StoreUnavailableError as failure:
        cause = str(failure.__cause__ or "").partition("\n")[0]
        raise SystemExit(f"{failure.detail}\n{cause}") from None


def _make_writable(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()
