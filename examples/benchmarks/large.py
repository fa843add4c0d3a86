"""Kernel fits of up to a million rows, and the small models that are made from large ones.

    python examples/benchmarks/large.py                      every fit, for a quarter of an hour
    python examples/benchmarks/large.py "hinge 300000 10"    some: a kind, the rows, the columns

No peer ends in a useful time at this size. The yardstick is one *product*: the time that margins
takes to predict all the rows, which is what a certificate with no shortcut would cost.
"""

import sys
from functools import partial

import cvxpy as cp
import numpy as np
from datasets import public
from measuring import apart, timed, warmed
from reporting import table

import margins as mg

FITS = (
    "hinge 300000 10",
    "hinge 1000000 10",
    "regression 1000000 6",
    "written 1000000 8",
    "hinge 60000 50",
    "hinge 60000 100",
)
QUICK_FITS = "hinge 40000 10", "regression 40000 6"
PREDICTED = 20_000  # rows, from which the time of a product is scaled up
COMPRESSED = {
    "magic04": ("standardised", 10, 0.1),
    "cod-rna": ("raw", 1, 0.125),
    "a9a": ("sparse", 1, 0.05),
}


def wavy(n: int, d: int):
    """Standard normal rows, and a noisy function of the first four columns."""
    random = np.random.default_rng(0 if d == 10 else d)
    X = random.standard_normal((n, d))
    clean = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] / 2
    return X, clean + 0.4 * random.standard_normal(n)


def written(X, values, kernel):
    """A hinge in which a missed positive row costs twice as much as a false alarm."""
    f, y = mg.Function(kernel), np.sign(values)
    return mg.minimize(
        f.norm_squared / 2 + np.where(y > 0, 1, 0.5) @ cp.pos(1 - cp.multiply(y, f(X)))
    )


KINDS = {
    "hinge": lambda X, values, kernel: mg.SoftMargin(X, values > 0, kernel=kernel),
    "regression": lambda X, values, kernel: mg.Regression(X, values, kernel=kernel, epsilon=0.5),
    "written": written,
}


def _fit(name: str) -> list[str]:
    kind, n, d = name.split()
    (X, values), kernel = wavy(int(n), int(d)), mg.RBF(gamma=1 / int(d))

    def fit(rows: slice):
        return KINDS[kind](X[rows], values[rows], kernel).solve(progress=False)

    fit(slice(6000))  # loads the compiled code
    seconds, added, solution = timed(partial(fit, slice(None)), 0)
    some = X[:PREDICTED]
    product = timed(partial(solution.decision_function, some), 0)[0] * len(X) / len(some)
    print(f"large: {name}: {seconds:.0f} s, objective {solution.objective:.9g}", file=sys.stderr)
    return [
        f"{kind}, {len(X):,} × {d}",
        f"{len(solution.support):,}",
        f"{solution.status}, {solution.certificate.gap:.0e}",
        f"{seconds:.3g}",
        f"{seconds / product:.2f}",
        f"{added:.0f}",
    ]


def fits(folder, budget: float, names=None) -> str:
    """Each fit runs once, in a process of its own, with C = 1, γ = 1/d and the default `memory`."""
    header = ["fit", "support vectors", "status, gap", "seconds", "products", "added MiB"]
    return table(header, [apart(_fit, name) for name in names or (FITS if folder else QUICK_FITS)])


def compression(folder, budget: float) -> str:
    """A tenth of the support vectors, judged on a fifth of the rows that the fit did not see."""
    found = []
    for name, (preparation, C, gamma) in (COMPRESSED if folder else {"waves": (0, 1, 0.1)}).items():
        X, y = public(folder, name, preparation) if folder else wavy(10_000, 10)
        held = np.random.default_rng(0).random(len(y)) < 0.2
        learner = mg.SoftMargin(
            X[~held], y[~held] > np.median(np.unique(y)), C=C, kernel=mg.RBF(gamma=gamma)
        )
        model = learner.solve(progress=False).model
        seconds, _, small = timed(partial(model.compress, len(model.dual_coef) // 10), 0)
        (slow, _, before), (fast, _, after) = (
            warmed(partial(each.predict, X[held]), budget) for each in (model, small)
        )
        counts = f"{len(model.dual_coef):,} → {len(small.dual_coef):,}"
        kept = f"{np.mean(before == after):.2%}"
        found.append([name, counts, f"{seconds:.2f}", kept, f"{slow / fast:.1f}"])
    header = ["data", "vectors", "compressing, s", "predictions kept", "times faster"]
    return table(header, found)


if __name__ == "__main__":
    print(fits(True, 0, sys.argv[1:]))
