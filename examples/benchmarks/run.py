"""Time margins beside its peers, and print Markdown tables.

    python examples/benchmarks/run.py FOLDER     the public sets, in LIBSVM's format: half an hour
    python examples/benchmarks/run.py            quick mode, on small generated sets

Each ratio is the peer's time over ours. Run nothing else meanwhile.
"""

import argparse
from pathlib import Path

import reporting
import scaling
import workloads
from measuring import apart, measure

GROUPS = (*dict.fromkeys(w.group for w in workloads.full(Path())), "scaling")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", help="where the data sets are")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=GROUPS,
        default=GROUPS,
        metavar="GROUP",
        help=f"some of {GROUPS}",
    )
    parser.add_argument("--budget", type=float, help="seconds to spend on repeating each fit")
    parser.add_argument("--chart", type=Path, help="a picture to write")
    options = parser.parse_args()
    every = workloads.full(options.folder) if options.folder else workloads.quick()
    budget = options.budget if options.budget is not None else 10 if options.folder else 0.5

    measured = []
    print(reporting.table(reporting.HEADER, []))
    for workload in (w for w in every if w.group in options.only):
        try:
            results = {
                name: apart(measure, side, workload.rows, workload.settings, budget)
                for name, side in workload.sides.items()
            }
        except FileNotFoundError as error:
            print(reporting.line([workload.group, workload.name, f"skipped: {error}"]))
            continue
        measured.append((workload, results))
        print(*map(reporting.line, reporting.rows(workload, results)), sep="\n", flush=True)
    print(f"\n{reporting.summary(measured)}\n", flush=True)
    if options.chart and measured:
        reporting.chart(measured, options.chart)

    if "scaling" in options.only:
        rows = scaling.growth(10_000 if options.folder else 1200, budget / 5)
        print(reporting.table(["fit", "rows", "1×", "3×", "10×"], rows), end="\n\n")
        rows = [
            apart(scaling.threads_and_floor, w, budget / 5) for w, _ in measured if w.group == "rbf"
        ]
        header = ["data", "1 thread, s", "2 threads, s", "speed-up", "fit over floor"]
        print(reporting.table(header, rows), end="\n\n")
        print(
            "The first process ever takes {:.1f} s, and later ones {:.2f} s.".format(
                *scaling.starting_up()
            )
        )


if __name__ == "__main__":
    main()
