"""Commands that a test cannot run, each with the strongest check that it allows.

A check takes the command's arguments, its environment and the folder that it was typed in.
"""

import os
import re
import shlex
import subprocess
import tomllib
from argparse import ArgumentParser
from unittest import mock

import typer
import yaml

from benchmarks.__main__ import SECTIONS
from benchmarks.__main__ import main as run_benchmarks
from service.cli import app
from service.settings import Settings, is_loopback
from tests.docs.pages import ROOT

COMMANDS = typer.main.get_command(app).commands


def make(arguments, _environment, _folder):
    plan = subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert plan.returncode == 0, plan.stderr
    variables = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    for name in variables:
        assert f"$({name})" in (ROOT / "Makefile").read_text(), f"the Makefile does not read {name}"
    if "bench" in arguments:
        (benchmarks := typer.Typer()).command()(run_benchmarks)
        given = _parse(typer.main.get_command(benchmarks), shlex.split(variables.get("ARGS", "")))
        assert set(given["sections"] or ()) <= set(SECTIONS)


def pip(arguments, _environment, _folder):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    parser = _parser("-c", "-e")
    parser.add_argument("packages", nargs="*")
    assert arguments[0] == "install"
    given = parser.parse_args(arguments[1:])
    assert all((ROOT / file).is_file() for file in given.c)
    for package in given.packages + given.e:
        assert (ours := re.fullmatch(r"(?:\.|boostyard)(?:\[(.+)\])?", package)), f"{package} is not this project"
        assert set(ours[1].split(",") if ours[1] else ()) <= extras.keys()


def docker(arguments, environment, folder):
    {"build": _build, "compose": _compose}[arguments[0]](arguments[1:], environment, folder)


def _build(arguments, _environment, folder):
    parser = _parser("-f", "-t", "--target")
    parser.add_argument("context")
    given = parser.parse_args(arguments)
    assert (folder / given.context).is_dir()
    assert set(given.target) <= set(re.findall(r"^FROM .* AS (\w+)", (folder / given.f[0]).read_text(), re.MULTILINE))


def _compose(arguments, environment, folder):
    """`make lint-docker` has Compose itself read the files."""
    parser = _parser("-f", "--scale")
    parser.add_argument("verb", choices=["up", "down"])
    for flag in "--build", "-d":
        parser.add_argument(flag, action="store_true")
    given = parser.parse_args(arguments)
    texts = [(folder / file).read_text() for file in given.f]
    saved = (folder / given.f[0]).with_name(".env")
    known = {*environment, *re.findall(r"^(\w+)=.", saved.read_text() if saved.exists() else "", re.MULTILINE)}
    assert set(re.findall(r"\$\{(\w+):\?", "".join(texts))) <= known, "a variable that the files require is not set"
    services = {name for text in texts for name in yaml.safe_load(text)["services"]}
    assert {scale.partition("=")[0] for scale in given.scale} <= services


def debootstrap(arguments, _environment, _folder):
    """Its folder stands in for the image's base, so it must be of the same release."""
    release = _parser("--variant", "--include").parse_known_args(arguments)[1][0]
    assert f"-{release}" in (ROOT / "docker" / "Dockerfile").read_text()


def boostyard(arguments, environment, _folder):
    """`serve` and `worker` would never end, and may name other machines. Brackets mark what is optional."""
    given = _parse(COMMANDS[arguments[0]], [argument.strip("[]") for argument in arguments[1:]])
    ours = {name for name in environment if name.startswith("BOOSTYARD_")} - {"BOOSTYARD_URL", "BOOSTYARD_CACHE_DIR"}
    assert {name.removeprefix("BOOSTYARD_").lower() for name in ours} <= Settings.model_fields.keys()
    with mock.patch.dict(os.environ, environment, clear=True):
        settings = Settings(**{name: value for name, value in given.items() if value is not None})
    assert arguments[0] != "serve" or settings.api_key or is_loopback(settings.host), "it would refuse to start"


def _parse(command, arguments):
    return command.make_context(command.name, arguments).params


def _parser(*options):
    parser = ArgumentParser(allow_abbrev=False)
    parser.error = _refuse
    for option in options:
        parser.add_argument(option, action="append", default=[])
    return parser


def _refuse(message):
    raise AssertionError(message)


STAND_INS = {check.__name__: check for check in (make, pip, docker, debootstrap, boostyard)}
