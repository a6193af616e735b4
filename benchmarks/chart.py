"""Draw the first table of docs/benchmarks.md, so that its figures are written down only there."""

from itertools import dropwhile, takewhile
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

_DOCS = Path(__file__).parents[1] / "docs"
_MARKS = {"XGBoost": ("o", "#0b7261"), "LightGBM": ("s", "#d9702a"), "LightGBM quantized": ("^", "#5b5fc7")}
_TICKS = 0.25, 0.5, 1, 2, 4, 8, 16, 32


def read_rows(page: str) -> list[dict[str, str]]:
    lines = takewhile(bool, dropwhile(lambda line: not line.startswith("| Training |"), page.splitlines()))
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def draw(rows: list[dict[str, str]]) -> Figure:
    figure = Figure((8, 0.24 * len(rows) + 1.2), layout="constrained")
    axes = figure.subplots()
    for peer, (marker, colour) in _MARKS.items():
        ratios = {place: float(row[peer].removesuffix("x")) for place, row in enumerate(rows) if row[peer]}
        axes.plot(list(ratios.values()), list(ratios), marker, color=colour, label=peer, markersize=5)
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(_TICKS, [f"{tick:g}x" for tick in _TICKS])
    axes.set_yticks(range(len(rows)), [row["Training"] for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="The peer's time over ours, to the same held-out loss")
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(color="#e4e4e4")
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(_MARKS), frameon=False)
    return figure


if __name__ == "__main__":
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "boostyard"}):
        chart = draw(read_rows((_DOCS / "benchmarks.md").read_text(encoding="utf-8")))
        chart.savefig(_DOCS / "images" / "training.svg", metadata={"Date": None, "Creator": None})
