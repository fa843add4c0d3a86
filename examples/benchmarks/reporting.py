"""Measurements as Markdown tables and as a chart."""

import argparse
import math
import re
import statistics
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

Measured = list[tuple]
"""Workloads, each with a measurement for each of its sides."""

HEADER = ["data", "side", "seconds", "ratio", "added MiB", "gap", "same predictions"]
LEAST_SECONDS = 0.1  # a drawn fit counts where the peer takes longer than this
WORST = 5  # drawn fits to show
COLOURS = {"oneDAL": "#E69F00", "LIBLINEAR": "#009E73", "LIBSVM": "#0072B2"}


def parser(description: str, folder: str) -> argparse.ArgumentParser:
    """A script's arguments, of which the first is the folder of data sets."""
    layout = argparse.RawDescriptionHelpFormatter
    arguments = argparse.ArgumentParser(description=description, formatter_class=layout)
    arguments.add_argument("folder", type=Path, nargs="?", help=folder)
    return arguments


def line(cells) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(header, rows) -> str:
    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def shown(value: float, style: str) -> str:
    return "" if math.isnan(value) else format(value, style)


def agreement(ours, theirs) -> float:
    """The share of rows with the same label, or a value within 1% of the values' spread."""
    if ours is None or theirs is None:
        return math.nan
    return float(np.mean(np.abs(ours - theirs) <= 0.01 * ours.std()))


def rows(workload, results) -> list[list]:
    """A peer's gap is its model's objective against our certified lower bound."""
    ours, found = results["margins"], []
    for name, result in results.items():
        size = max(abs(result.primal), abs(ours.bound), 1e-300)
        gap = shown(max((result.primal - ours.bound) / size, 0.0), ".0e")
        gap = gap if result is ours or workload.scored else ""
        gap += "" if result.status in ("", "optimal") else f" ({result.status})"
        lead, ratio, same = workload.name, math.nan, math.nan
        if result is not ours:
            lead, ratio = "", result.seconds / ours.seconds
            same = (
                math.nan if workload.suite == "own" else agreement(ours.predicted, result.predicted)
            )
        times = shown(result.seconds, ".3g"), shown(ratio, ".3g")
        found.append([lead, name, *times, shown(result.added, ".0f"), gap, shown(same, ".1%")])
    return found


def seconds(measured: Measured) -> dict[str, dict[str, float]]:
    """By workload and side."""
    return {w.name: {name: r.seconds for name, r in results.items()} for w, results in measured}


def ratios(measured: Measured, figure: str = "seconds") -> dict[str, list[float]]:
    """For each peer, its time over ours on each workload. A fit that we refused counts as 0."""
    found = {}
    for _, results in measured:
        for peer, result in list(results.items())[1:]:
            ratio = getattr(result, figure) / getattr(results["margins"], figure)
            found.setdefault(peer, []).append(np.nan_to_num(ratio))
    return found


def summary(by_peer: dict[str, list[float]]) -> list[list]:
    found = []
    for peer, values in by_peer.items():
        mean = statistics.geometric_mean(values) if min(values) else 0
        figures = mean, statistics.median(values), min(values), max(values)
        found.append([peer, len(values), *(f"{figure:.3g}" for figure in figures)])
    return found


def report(suite: str, measured: Measured) -> str:
    """A suite's fits, and a summary of their ratios. Of a draw, only the worst are listed."""
    listed = measured
    if suite == "draw":
        measured = [m for m in measured if m[1]["scikit-learn"].seconds > LEAST_SECONDS]
        listed = sorted(measured, key=lambda m: ratios([m])["scikit-learn"])[:WORST]
    cells = [row for workload, results in listed for row in rows(workload, results)]
    used = [k for k in range(len(HEADER)) if any(row[k] for row in cells)]
    used = [k for k in used if suite != "draw" or HEADER[k] != "added MiB"]
    tables = [table([HEADER[k] for k in used], [[row[k] for k in used] for row in cells])]
    by_peer = ratios(measured)
    if suite == "rbf":
        predicting = ratios(measured, "prediction")
        by_peer |= {f"{peer}, predicting": values for peer, values in predicting.items()}
    if by_peer := {peer: values for peer, values in by_peer.items() if len(values) > 3}:
        header = ["against", "fits", "geometric mean", "median", "worst", "best"]
        tables.append(table(header, summary(by_peer)))
    return "\n\n".join(tables)


def write(page: Path, suite: str, text: str) -> None:
    """Replace what stands between the page's two marks for this suite."""
    marks = f"<!-- {suite} -->", "<!-- end -->"
    block = re.compile(".*?".join(marks), re.DOTALL)
    new, count = block.subn(lambda _: f"\n\n{text}\n\n".join(marks), page.read_text("utf-8"))
    if not count:
        raise SystemExit(f"{page} has no {marks[0]} with {marks[1]} after it")
    page.write_text(new, "utf-8")


def chart(saved: dict, path: Path) -> None:
    """`saved` has the `seconds` of each suite."""
    bars = [
        (f"{suite}: {name}", peer, times[peer] / times["margins"])
        for suite, by_name in saved.items()
        for name, times in by_name.items()
        for peer in times
        if suite != "draw" and peer != "margins"
    ]
    names = list(dict.fromkeys(name for name, _, _ in bars))
    figure = Figure(figsize=(8, 1.2 + 0.22 * len(names)), layout="constrained")
    ax = figure.subplots()
    for peer, marker in zip(dict.fromkeys(peer for _, peer, _ in bars), cycle("osD^vPX*<>hdp8H")):
        points = [(ratio, names.index(name)) for name, own, ratio in bars if own == peer]
        ax.plot(*zip(*points, strict=True), marker, color=COLOURS.get(peer, "#555555"), label=peer)
    ax.axvline(1, color="black", linewidth=1)
    ax.set(
        xscale="log",
        xlabel="the peer's time to fit, over that of margins",
        ylim=(len(names) - 0.5, -0.5),
    )
    ax.set_yticks(range(len(names)), names)
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.grid(color="#dddddd")
    figure.legend(
        loc="outside upper center", ncols=4, frameon=False, columnspacing=1, handletextpad=0
    )
    figure.savefig(path, dpi=110)
