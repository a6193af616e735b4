"""`python -m service` is the `boostyard` command."""

from service.cli import app

app(prog_name="boostyard")
