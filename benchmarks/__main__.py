"""Print each section as a Markdown table. A ratio is the other library's median time over ours."""

from importlib import import_module
from typing import Annotated

import typer

SECTIONS = [
    "training",
    "threads",
    "defaults",
    "sampling",
    "paging",
    "cluster",
    "linear",
    "ffm",
    "prediction",
    "interfaces",
    "serving",
    "reading",
]


def main(
    sections: Annotated[list[str], typer.Argument(help=f"Any of {', '.join(SECTIONS)}.")] = SECTIONS,
    repeats: int = 3,
    threads: int = 2,
    only: Annotated[str, typer.Option(help="Run only the rows whose name matches this pattern.")] = "",
) -> None:
    for section in sections:
        rows = import_module(f"benchmarks.{section}").run(repeats, threads, only)
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
