"""Time `margins train --tune` beside one untuned fit of scikit-learn's, and compare test scores.

    python examples/benchmarks/search.py FOLDER     generated tables, and the public ones there
    python examples/benchmarks/search.py            generated tables alone

The peer is SVC or SVR with its defaults, on standardised X and y. A fifth of each table is held
out. The aim is at least the peer's score, in at most ten times its time. Our time is that of the
whole command: reading the file, the search, the refit and saving. Run nothing else meanwhile.
"""

import contextlib
import io
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import numpy as np
import pandas as pd
import reporting
from sklearn import metrics, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import margins as mg
from margins._cli.main import main as margins

HEADER = ["table", "rows", "score", "peer's", "seconds", "peer's", "times the peer's", "chosen"]


def houses(seed: int, rows: int):
    """Prices in the hundreds of thousands, from a place on a map and some long-tailed counts."""
    random = np.random.default_rng(seed)
    towns, place = random.uniform(0, 10, (8, 2)), random.uniform(0, 10, (rows, 2))
    nearness = np.exp(-np.square(place[:, None] - towns).sum(axis=2)).sum(axis=1)
    income, homes = random.lognormal(1.2, 0.5, rows), random.lognormal(6, 0.8, rows)
    rooms, people = (homes * random.lognormal(mean, 0.3, rows) for mean in (1.6, 1))
    age = random.integers(1, 53, rows)
    worth = income**0.6 * (1 + nearness) * (rooms / people) ** 0.3 * random.lognormal(0, 0.2, rows)
    return np.column_stack([place, age, rooms, people, homes, income]), np.round(6e4 * worth)


def tables(folder: Path | None, seed: int, rows: int) -> dict:
    """For each name, a function that gives X and y, and whether y is a quantity."""
    generated = {
        "houses": (partial(houses, seed, 3 * rows // 2), True),
        "friedman": (partial(datasets.friedman, seed, rows), True),
        "clusters": (partial(datasets.clusters, seed, rows, 30, 4), False),
        "waves": (partial(datasets.waves, rows), False),
    }
    names = ("magic04", "letter", "cod-rna", "casp") if folder else ()
    return generated | {n: (partial(datasets.public, folder, n, "raw"), n == "casp") for n in names}


def trained(file: Path, clock) -> tuple[mg.Model, float]:
    """The model of `margins train FILE --tune`, and the time that it took."""
    with TemporaryDirectory() as folder, contextlib.redirect_stderr(said := io.StringIO()):
        start = clock()
        if margins(["train", str(file), "--tune", "-o", f"{folder}/model"]):
            raise RuntimeError(said.getvalue())
        seconds = clock() - start
        return mg.load(f"{folder}/model"), seconds


def ours(X, y, clock) -> tuple[mg.Model, float]:
    with TemporaryDirectory() as folder:
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(f"{folder}/rows.csv", index=False)
        return trained(Path(folder, "rows.csv"), clock)


def peer(X, y, quantity: bool, clock):
    estimator = make_pipeline(StandardScaler(), svm.SVR() if quantity else svm.SVC())
    if quantity:
        estimator = TransformedTargetRegressor(estimator, transformer=StandardScaler())
    start = clock()
    return estimator.fit(X, y), clock() - start


def compared(name: str, make, quantity: bool, clock) -> list[str]:
    X, X_test, y, y_test = train_test_split(*make(), test_size=0.2, random_state=0)
    (model, seconds), (other, others) = ours(X, y, clock), peer(X, y, quantity, clock)
    metric = metrics.r2_score if quantity else metrics.accuracy_score
    scores = [f"{metric(y_test, fitted.predict(X_test)):.4f}" for fitted in (model, other)]
    times = [f"{figure:.1f}" for figure in (seconds, others, seconds / others)]
    return [name, f"{len(y):,}", *scores, *times, repr(model.kernel)]


def sentences(file: Path, clock) -> str:
    """The search's own cross-validated accuracy on raw text, beside tf-idf with LinearSVC."""
    model, seconds = trained(file, clock)
    lines = file.read_text("utf-8").rstrip("\n").split("\n")
    texts, labels = zip(*(line.rsplit("\t", 1) for line in lines), strict=True)
    pipeline = make_pipeline(TfidfVectorizer(), svm.LinearSVC())
    folds = StratifiedKFold(shuffle=True, random_state=0)
    expected = cross_val_score(pipeline, texts, labels, cv=folds).mean()
    return (
        f"{file.name}: {model.training.rows:,} rows, cross-validated accuracy "
        f"{model.training.score:.4f} in {seconds:.1f} s; tf-idf with LinearSVC, {expected:.4f}"
    )


def main() -> None:
    parser = reporting.parser(__doc__, "where the data sets are")
    add = parser.add_argument
    add("--only", nargs="+", metavar="TABLE", help="the tables to run, by name")
    add("--rows", type=int, default=12_500, help="of a generated table, with its test rows")
    add("--seed", type=int, default=0, help="for the generated tables")
    add("--cpu", action="store_true", help="count processor time, summed over the threads")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    for X, y in (datasets.clusters(0, 300, 30, 3), datasets.friedman(0, 300)):
        mg.tune(X, y, kernel=["linear", "rbf"], C=1, gamma=1, folds=2)  # loads the compiled code
    print(reporting.table(HEADER, []))
    for name, table in tables(options.folder, options.seed, options.rows).items():
        if name in (options.only or [name]):
            print(reporting.line(compared(name, *table, clock)), flush=True)
    for file in options.folder.rglob("imdb_labelled.txt") if options.folder else ():
        if file.stem in (options.only or [file.stem]):
            print(f"\n{sentences(file, clock)}")


if __name__ == "__main__":
    main()
