"""One fit across a Dask cluster of two workers with one thread and 1.5 GB each, on this machine.

    python examples/benchmarks/cluster.py FOLDER             100,000,000 rows, and casp from FOLDER
    python examples/benchmarks/cluster.py --rows 5000000     fewer rows, and no kernel fit

The client's process also holds the scheduler. Run nothing else meanwhile.
"""

import statistics
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
import reporting
from distributed import Client, LocalCluster, get_worker

import margins as mg

WIDTH, PARTITION = 20, 625_000


def partition(number: int, rows: int):
    """Uniform rows, labelled by a hyperplane with noise. The worker counts how often it is made."""
    worker = get_worker()
    worker.rows_made = getattr(worker, "rows_made", 0) + rows
    w, random = np.random.default_rng(0).standard_normal(WIDTH), np.random.default_rng([1, number])
    X = random.random((rows, WIDTH))
    X -= 0.5
    scores = X @ (w / np.linalg.norm(w)) + 0.15 * random.standard_normal(rows)
    return X, np.where(scores > 0, 1, -1)


def made_in_partitions(n: int):
    sizes = np.diff([*range(0, n, PARTITION), n]).tolist()
    parts = [(dask.delayed(partition)(k, size), size) for k, size in enumerate(sizes)]
    X = da.concatenate([da.from_delayed(part[0], (size, WIDTH), float) for part, size in parts])
    return X, da.concatenate([da.from_delayed(part[1], (size,), int) for part, size in parts])


def peak() -> str:
    """The most memory that this process has had."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    sizes = [int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM")]
    return f"{sizes[0] / 1e9:.2f} GB" if sizes else "unknown"


def loopback() -> int:
    """Bytes that the processes of this machine have sent one another."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(count.bytes_sent for name, count in counters.items() if name.lower()[:2] == "lo")


def rows_made(client) -> int:
    return sum(client.run(lambda dask_worker: getattr(dask_worker, "rows_made", 0)).values())


def linear(client, n: int) -> None:
    mg.SoftMargin(*made_in_partitions(100_000)).solve()  # loads the compiled code
    problem, before = mg.SoftMargin(*made_in_partitions(n)), rows_made(client)
    sent, started = loopback(), time.perf_counter()
    solution = problem.solve()
    seconds, sent = time.perf_counter() - started, loopback() - sent
    passes, workers = (rows_made(client) - before) / n, " and ".join(client.run(peak).values())
    print("| rows | status | gap | passes | moved | client's peak | workers' peaks | seconds |")
    print("|---" * 8 + "|")
    print(
        f"| {n:,} × {WIDTH} | {solution.status} | {solution.certificate.gap:.0e} | {passes:g} "
        f"| {sent / 1e6:,.0f} MB | {peak()} | {workers} | {seconds:.0f} |\n"
    )
    for step in solution.steps:
        print(f"{step.seconds:7.1f} s  {step.solver}  {step.note}")


def kernel(client, folder: Path, repeats: int) -> None:
    import datasets  # scikit-learn, which the client of the linear fit does without

    X, y = datasets.public(folder, "casp", "standardised")
    problem = mg.Regression(X, y, C=10, epsilon=1, kernel=mg.RBF(gamma=0.5))
    problem.solve(threads=1, client=client, tol=1e-2)  # loads the compiled code
    times, objectives = {None: [], client: []}, {}
    for where in [None, client] * repeats:
        sent, started = loopback(), time.perf_counter()
        objectives[where] = problem.solve(threads=1, client=where).objective
        times[where].append(time.perf_counter() - started)
        sent = loopback() - sent
    alone, shared = map(statistics.median, times.values())
    difference = abs(objectives[client] / objectives[None] - 1)
    print("\n| data | one thread, s | two workers, s | ratio | moved | objectives differ by |")
    print("|---" * 6 + "|")
    print(
        f"| casp | {alone:.1f} | {shared:.1f} | {alone / shared:.2f} | {sent / 1e6:.0f} MB "
        f"| {difference:.0e} |"
    )


def main() -> None:
    parser = reporting.parser(__doc__, "where casp is")
    parser.add_argument("--rows", type=int, default=100_000_000, help="0 leaves out the linear fit")
    parser.add_argument("--repeats", type=int, default=3, help="of each kernel fit")
    options = parser.parse_args()
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1.5 GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        if options.rows:
            linear(client, options.rows)
        if options.folder:
            kernel(client, options.folder, options.repeats)


if __name__ == "__main__":
    main()
