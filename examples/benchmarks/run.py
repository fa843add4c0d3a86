"""Time margins beside its peers, and print a Markdown table for each suite.

    python examples/benchmarks/run.py FOLDER     with the public sets, in LIBSVM's format
    python examples/benchmarks/run.py            with small generated sets in their place

Each ratio is the peer's time over ours. Run nothing else meanwhile. To compare two versions of
margins, run with `--save FILE`, and then with `--checkout OTHER --beside FILE`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import reporting
import scaling
import workloads
from measuring import apart, margins_folder, measure

HERE = Path(__file__).parent
COMPARED = tuple(dict.fromkeys(w.suite for w in workloads.every(Path(), 0, 1)))
SCRIPTS = {"tuning": "search.py", "reuse": "reuse.py", "cluster": "cluster.py"}
WRITTEN = ("own", "own-cvxpy", "outputs", "smooth")  # an older version cannot state these
SUITES = (*COMPARED, *scaling.SUITES, *SCRIPTS)


def arguments() -> argparse.Namespace:
    parser = reporting.parser(__doc__, "where the data sets are")
    add = parser.add_argument
    add("--only", nargs="+", choices=SUITES, metavar="SUITE", help=f"of {', '.join(SUITES)}")
    add(
        "--without",
        nargs="+",
        default=(),
        metavar="TEXT",
        help="peers, or workloads by a part of their name, to leave out",
    )
    add("--budget", type=float, default=0.5, help="seconds to spend on repeating each fit")
    add("--seed", type=int, default=0, help="for the generated workloads")
    add("--draws", type=int, default=60, help="how many workloads to draw")
    add("--write", type=Path, metavar="PAGE", help="a page in which to replace each suite's table")
    add("--save", type=Path, metavar="FILE", help="a file to add the times to")
    add("--chart", type=Path, help="a picture to write, of these times and the saved ones")
    add("--checkout", type=Path, help="another copy of margins to time, with no peers")
    add("--beside", type=Path, metavar="FILE", help="saved times, to compare the checkout's with")
    options = parser.parse_args()
    if bool(options.checkout) != bool(options.beside):
        parser.error("--checkout and --beside go together")
    if options.checkout and not (options.checkout / "margins").is_dir():
        parser.error(f"{options.checkout} has no folder named margins")
    return options


def compared(suite: str, options, alone: bool = False) -> reporting.Measured:
    measured, known = [], {}
    for workload in workloads.every(options.folder, options.seed, options.draws):
        if workload.suite != suite or any(text in workload.name for text in options.without):
            continue
        # A process for each of the many short drawn fits would take longer than they do.
        call = (lambda function, *rest: function(*rest)) if suite == "draw" else apart
        results, given = {}, (workload.rows, workload.settings, options.budget, workload.scored)
        try:
            for name, side in workload.sides.items():
                if name == "margins" or not (alone or name in options.without):
                    if (key := (side, workload.rows)) not in known:  # one peer may serve many
                        known[key] = call(measure, side, *given)
                    results[name] = known[key]
        except FileNotFoundError as error:
            print(f"skipped {workload.name}: {error}", file=sys.stderr)
            continue
        times = ", ".join(f"{name} {result.seconds:.3g} s" for name, result in results.items())
        print(f"{suite}: {workload.name}: {times}", file=sys.stderr)
        measured.append((workload, results))
    return measured


def script(name: str, folder: Path | None) -> str:
    small = ["--rows", "5000000"] if name == "cluster.py" else []
    command = [sys.executable, HERE / name, *([folder] if folder else small)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def other_checkout(options) -> None:
    """Time the same workloads with the margins that is in another folder."""
    if os.environ.get("PYTHONPATH") != (folder := str(options.checkout.resolve())):
        environment = os.environ | {"PYTHONPATH": folder}
        sys.exit(subprocess.run([sys.executable, *sys.argv], env=environment).returncode)
    saved, rows = json.loads(options.beside.read_text()), []
    options.folder = options.folder and options.folder.resolve()
    os.chdir(folder)  # a timed process looks in its working directory first
    if not (found := apart(margins_folder)).is_relative_to(folder):
        sys.exit(f"the timed processes import margins from {found}, and not from {folder}")
    for suite in options.only or saved:
        if suite in saved and suite not in WRITTEN:
            for workload, results in compared(suite, options, alone=True):
                if times := saved[suite].get(workload.name):
                    ours, theirs = times["margins"], results["margins"].seconds
                    figures = (f"{figure:.3g}" for figure in (ours, theirs, theirs / ours))
                    rows.append([suite, workload.name, *figures])
    print(reporting.table(["suite", "data", "saved, s", "checkout, s", "ratio"], rows))


def main() -> None:
    options = arguments()
    if options.checkout:
        other_checkout(options)
        return
    saved = json.loads(options.save.read_text()) if options.save and options.save.exists() else {}
    for suite in options.only or SUITES:
        started = time.monotonic()
        if suite in SCRIPTS:
            text = script(SCRIPTS[suite], options.folder)
        elif suite in scaling.SUITES:
            text = scaling.SUITES[suite](options.folder, options.budget)
        elif measured := compared(suite, options):
            text, saved[suite] = reporting.report(suite, measured), reporting.seconds(measured)
        else:
            continue
        print(f"## {suite}, in {time.monotonic() - started:.0f} s\n\n{text}\n", flush=True)
        if options.write:
            reporting.write(options.write, suite, text)
        if options.save:
            options.save.write_text(json.dumps(saved, indent=1))
    if options.chart and saved:
        reporting.chart(saved, options.chart)


if __name__ == "__main__":
    main()
