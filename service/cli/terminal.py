"""What the user sees: results on standard output, all else on standard error. Only a terminal costs loading rich."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

Document = dict[str, Any]
Advance = Callable[[str, int, int | None], None]
"""Takes what is being done, how much of it is, and how much there is."""

# Control characters, those that reorder a line, and the halves of a character.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """What a terminal would obey is spelt out, as it is in JSON."""
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def spell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return json.dumps(value)
        case float():
            return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"
        case list():
            return ", ".join(map(spell, value))
        case dict():
            return ", ".join(f"{spell(key)} {spell(each)}" for key, each in value.items() if each is not None)
    return harmless(str(value))


def tell(message: str) -> None:
    print(harmless(message), file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"Warning: {warning}")


def present(result: Any, as_json: bool, in_words: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result))
    else:
        in_words(result)


def print_facts(facts: Mapping[str, Any]) -> None:
    spelt = {name: text for name, value in facts.items() if (text := spell(value))}
    width = max(map(len, spelt))
    for name, text in spelt.items():
        print(f"{name:{width}}  {text}")


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """For a pipe, cells are separated by tabs and never folded."""
    cells = ([spell(value) for value in row] for row in rows)
    if not sys.stdout.isatty():
        print(*header, sep="\t")
        for row in cells:
            print(*row, sep="\t")
        return

    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, overflow="fold", no_wrap=name == "id") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in cells:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


@contextmanager
def progress_bar() -> Iterator[Advance]:
    """It is drawn only on a terminal, and leaves no trace."""
    if not sys.stderr.isatty():
        yield lambda _doing, _done, _total: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)

        def advance(doing: str, done: int, total: int | None) -> None:
            bar.tasks[0].finished_time = None  # or the clock would stop at the end of a job's first stage
            bar.update(task, description=harmless(doing), completed=done, total=total or None)

        yield advance
