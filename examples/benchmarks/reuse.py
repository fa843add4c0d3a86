"""Time the two ways of reusing work: the whole path in C, and a refit after more rows.

    python examples/benchmarks/reuse.py FOLDER     with magic04 from there, and generated rows
    python examples/benchmarks/reuse.py            with generated rows alone

The path covers every C on 2,000 RBF rows. Its peer is LIBSVM, through SVC, at 100 values of C from
0.01 to 1,000. The refit has 1% more rows, and starts from the earlier solution or from its saved
model. Its peer is our own fit from nothing. Run nothing else meanwhile.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import numpy as np
import reporting
from measuring import timed
from sklearn.svm import SVC

import margins as mg

GAMMA = 0.1
VALUES_OF_C = np.geomspace(1e-2, 1e3, 100)


def whole_path(X, y) -> list[str]:
    problem = mg.SoftMargin(X, y, kernel=mg.RBF(gamma=GAMMA))
    ours, _, path = timed(partial(mg.path, problem), 0, 2)  # the first run loads code
    theirs = timed(lambda: [SVC(C=C, gamma=GAMMA).fit(X, y) for C in VALUES_OF_C], 0)[0]
    answers = [path.at(C) for C in VALUES_OF_C]
    certified = sum((answer.route, answer.status) == ("path", "optimal") for answer in answers)
    times = [f"{value:.3g}" for value in (ours, theirs, theirs / ours)]
    return [f"{len(path.breakpoints):,}", *times, f"{certified} of {len(answers)}"]


def refit(X, y, C: float, budget: float) -> list[str]:
    old = round(len(y) / 1.01)
    before = mg.SoftMargin(X[:old], y[:old], kernel=mg.RBF(gamma=GAMMA), C=C)
    solution = before.solve()
    with TemporaryDirectory() as folder:
        solution.model.save(Path(folder, "model"))
        model = mg.load(Path(folder, "model"))

    def seconds(start) -> float:
        took, _, answer = timed(
            lambda: before.with_rows(X[old:], y[old:]).solve(warm_start=start), budget, 3
        )
        return took if answer.status == "optimal" else np.nan

    cold, *warm = map(seconds, (None, solution, model))
    return [f"{C:g}", f"{cold:.3g}", *(f"{took:.3g} ({cold / took:.2f}×)" for took in warm)]


def main() -> None:
    parser = reporting.parser(__doc__, "where magic04 is")
    parser.add_argument("--rows", type=int, default=2000, help="for the path; ten times, to refit")
    parser.add_argument("--budget", type=float, default=2, help="seconds to repeat each refit")
    options = parser.parse_args()
    sets = {"waves": datasets.waves(10 * options.rows)}
    if options.folder:
        sets["magic04"] = datasets.public(options.folder, "magic04", "standardised")
    paths, refits = [], []
    for name, (X, y) in sets.items():
        order = np.random.default_rng(0).permutation(len(y))
        X, y = X[order], y[order]
        paths.append([name, *whole_path(X[: options.rows], y[: options.rows])])
        refits += [[name, *refit(X, y, C, options.budget)] for C in (1, 10)]
    header = ["data", "breakpoints", "path, s", "LIBSVM, s", "ratio", "certified from the path"]
    print(reporting.table(header, paths), end="\n\n")
    header = ["data", "C", "cold, s", "from the solution, s", "from the loaded model, s"]
    print(reporting.table(header, refits))


if __name__ == "__main__":
    main()
