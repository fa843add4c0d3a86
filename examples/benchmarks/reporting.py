"""Measurements as Markdown tables and as a chart."""

import math
import statistics

from matplotlib.figure import Figure

HEADER = ["group", "data", "side", "seconds", "ratio", "peak MB", "gap", "test score", "runs"]
COLOURS = {"oneDAL": "#E69F00", "LIBLINEAR": "#009E73", "LIBSVM": "#0072B2"}


def line(cells) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(header, rows) -> str:
    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def shown(value: float, style: str) -> str:
    return "" if math.isnan(value) else format(value, style)


def rows(workload, results) -> list[list]:
    """Every side's gap is its model's objective against the one certified lower bound."""
    ours, found = results["margins"], []
    for name, result in results.items():
        gap = shown(max((result.primal - ours.bound) / result.primal, 0.0), ".0e")
        status = "" if result.status in ("", "optimal") else f" ({result.status})"
        lead = [workload.group, workload.name] if result is ours else ["", ""]
        ratio = "" if result is ours else f"{result.seconds / ours.seconds:.3g}"
        figures = [f"{result.peak:.0f}", gap + status, shown(result.score, ".4f"), result.runs]
        found.append([*lead, name, f"{result.seconds:.3g}", ratio, *figures])
    return found


def ratios(measured) -> dict[tuple[str, str], dict[str, float]]:
    """For each group and peer, the peer's time over ours on each data set."""
    found = {}
    for workload, results in measured:
        ours = results["margins"]
        for peer, result in list(results.items())[1:]:
            found.setdefault((workload.group, peer), {})[workload.name] = (
                result.seconds / ours.seconds
            )
            if workload.group == "rbf":
                ratio = result.prediction / ours.prediction
                found.setdefault(("rbf prediction", peer), {})[workload.name] = ratio
    return found


def summary(measured) -> str:
    found = [
        [
            *key,
            ", ".join(f"{r:.3g}" for r in by.values()),
            f"{statistics.geometric_mean(by.values()):.3g}",
        ]
        for key, by in ratios(measured).items()
    ]
    return table(["group", "peer", "ratios", "geometric mean"], found)


def chart(measured, path) -> None:
    bars = [
        (f"{group}: {name}", peer, ratio)
        for (group, peer), by in ratios(measured).items()
        for name, ratio in by.items()
        if group != "rbf prediction"
    ]
    names = list(dict.fromkeys(name for name, _, _ in bars))
    figure = Figure(figsize=(8, 1.2 + 0.26 * len(names)), layout="constrained")
    ax = figure.subplots()
    for peer, marker in zip(dict.fromkeys(peer for _, peer, _ in bars), "osD^vP", strict=False):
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
        loc="outside upper center", ncols=6, frameon=False, columnspacing=1, handletextpad=0
    )
    figure.savefig(path, dpi=110)
