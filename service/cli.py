"""The `boostyard` command."""

import os
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Upload a table, train a model, predict over HTTP."""


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where all is kept.", show_default="boostyard-data")] = None,
    workers: Annotated[int | None, typer.Option(help="Jobs that run at once.", show_default="1")] = None,
    api_processes: Annotated[int | None, typer.Option(help="Processes that answer requests.", show_default="1")] = None,
) -> None:
    """Start the API and its workers. Every setting is also an environment variable, such as BOOSTYARD_PORT."""
    # Imported late, so that --help is quick and the kernel cache is chosen before any kernel is declared.
    from pydantic import ValidationError

    from service.settings import Settings, is_loopback

    given = {"host": host, "port": port, "data_dir": data_dir, "workers": workers, "api_processes": api_processes}
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
        if not (settings.api_key or is_loopback(settings.host)):
            reason = "Anyone who can reach that address could use the server. Set BOOSTYARD_API_KEY, or use 127.0.0.1."
            raise typer.BadParameter(reason, param_hint="--host")
        _make_writable(settings.data_dir)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise typer.BadParameter(f"{error['msg']}.", param_hint=f"BOOSTYARD_{error['loc'][0]}".upper()) from None
    except OSError as failure:
        raise typer.BadParameter(f"It cannot be written to: {failure}.", param_hint="--data-dir") from None
    _choose_kernel_cache(settings.data_dir)

    from service.server import run_server

    run_server(settings)


def _choose_kernel_cache(data_dir: Path) -> None:
    """Fall back on the data folder where there is no writable home, as in many containers."""
    from numba.misc.appdirs import user_cache_dir

    try:
        _make_writable(Path(os.environ.get("BOOSTYARD_CACHE_DIR") or user_cache_dir("boostyard", appauthor=False)))
    except OSError:
        os.environ["BOOSTYARD_CACHE_DIR"] = str(data_dir.absolute() / "kernels")


def _make_writable(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()
