"""The `boostyard` command. All but `serving` is a client of the HTTP API, and loads nothing of the server."""

import typer

from service.cli import datasets, jobs, models, prediction, records, serving, training

_PANELS = {
    "Train and predict": {
        "train": training.train,
        "predict": prediction.predict,
        "evaluate": models.evaluate,
        "upload": datasets.upload,
    },
    "Look": {"datasets": datasets.listing, "jobs": jobs.listing, "models": models.listing, "show": records.show},
    "Manage": {
        "wait": jobs.wait,
        "cancel": jobs.cancel,
        "promote": models.promote,
        "export": models.export,
        "import": models.import_file,
        "delete": records.delete,
    },
    "Run a server": {"serve": serving.serve, "worker": serving.worker, "compile": serving.compile_kernels},
}

app = typer.Typer(
    help="Upload a table, train a model, predict over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in _PANELS.items():
    for name, command in commands.items():
        app.command(name, rich_help_panel=panel)(command)  # type: ignore[type-var]
