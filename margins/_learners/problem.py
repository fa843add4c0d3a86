"""What a learner and a `Multiclass` share: a dataset, a kernel, and `solve`."""

import copy
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from margins._base.arrays import frozen
from margins._base.inputs import ClassWeights
from margins._base.lazy import cached_property
from margins._distributed.gathering import gathered
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._kernels.gram import Gram
from margins._kernels.kernels import Kernel, Linear, Precomputed
from margins._learners.dataset import Dataset
from margins._learners.partitioned.partitions import Partitions

Answer = TypeVar("Answer")

LINEAR = Linear()
_BY_ROW = ("X", "y", "sample_weight")
_CACHED = ("_gram", "_standard", "_gathered")
_FROM_THE_ROWS = (
    "X", "y", "_data", "_weights", "_sides", "_classes", "_learned", "_places", "_parts"
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Problem(ABC, Generic[Answer]):
    """A problem on checked data. It is immutable: each change gives a new one."""

    X: Any
    _: KW_ONLY
    kernel: Kernel = LINEAR

    _data: ClassVar[Dataset]

    _partitions: ClassVar[Partitions | None] = None
    """The rows, where they stay with Dask. Any use of them but `solve` brings them into memory."""

    def solve(
        self,
        *,
        tol: float = 1e-6,
        route: str = "auto",
        time_limit: float | None = None,
        warm_start: Any = None,
        threads: int | None = None,
        memory: int | None = None,
        progress: bool | None = None,
        allow_indefinite: bool = False,
        client: Any = None,
    ) -> Answer:
        """Solve the problem, and prove how close to the optimum the answer is.

        Parameters
        ----------
        tol : float, default 1e-6
            The answer is "optimal" once the relative gap between the primal and the dual objective
            is certified to be within this.
        route : str, default "auto"
            The method. "auto" picks the one that suits the size. The others are "osqp" (through
            CVXPY, and the default up to 200 rows), "sparse" (for the linear kernel), "working_set"
            (for any kernel) and "highs" (for the L1 penalty with the hinge loss).
        time_limit : float, optional
            Seconds, after which the best answer so far is certified and returned. After Ctrl-C,
            that answer is the `solution` of the `KeyboardInterrupt`.
        warm_start : Solution or Model, optional
            An earlier answer to start from. Its support vectors are found among the rows by their
            values, so rows may have come and gone.
        threads : int, optional
            How many threads to use. The default is one for each core.
        memory : int, optional
            The bytes that the solve may add to twice the size of the data. The default is 1 GiB.
        progress : bool, optional
            Whether to show a progress bar. By default one appears after two seconds, on a terminal
            or in a notebook.
        allow_indefinite : bool, default False
            Whether to accept a kernel that is not positive semidefinite. The answer is then a
            stationary point, which may not be the optimum.
        client : dask.distributed.Client, optional
            A cluster whose workers share the kernel products, or make the passes over the
            partitions where X is a Dask collection.

        Returns
        -------
        Solution
            The answer with its certificate. Any status but "optimal" also issues a
            `MarginsWarning`. A `Multiclass` returns a solution that holds one for each subproblem.

        Examples
        --------
        >>> import margins as mg
        >>> solution = mg.SoftMargin([[0], [2]], [-1, 1]).solve(time_limit=60)
        >>> print(solution.status, round(solution.objective, 3))
        optimal 0.5
        """
        settings = Settings.checked(
            tol=tol,
            time_limit=time_limit,
            threads=threads,
            memory=memory,
            progress=progress,
            allow_indefinite=allow_indefinite,
            client=client,
        )
        with (run := Run(settings)).interruptible():
            return self._announced(self._solve(run, route, warm_start), run)

    @abstractmethod
    def replace(self, **changes: Any) -> Self:
        """A copy of the problem with some arguments changed.

        Parameters
        ----------
        **changes
            New values for any arguments of the constructor.

        Examples
        --------
        >>> import margins as mg
        >>> mg.SoftMargin([[0], [2]], [-1, 1]).replace(C=10).C
        10.0
        """

    def without_rows(self, rows: Any) -> Self:
        """The same problem without some rows. A class keeps its weight even with no row left.

        Parameters
        ----------
        rows : int, list of ints, or mask
            The rows to leave out, counted from 0.

        Examples
        --------
        >>> import margins as mg
        >>> problem = mg.HardMargin([[0], [2], [4]], [-1, 1, 1])
        >>> round(problem.without_rows(1).solve().margin, 3)
        2.0
        """
        return self._on(self._data.without(rows))

    def with_rows(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """The same problem with more rows at the end.

        Parameters
        ----------
        X : array, table or sparse matrix
            The new rows. A single row may be given flat. With `Precomputed`, a new row holds its
            kernel values against the old rows and then against the new ones.
        y : label, number or array, optional
            The label or the target of each new row, for a learner that has a y.
        sample_weight : array, optional
            The weight of each new row, which is 1 by default.

        Examples
        --------
        >>> import margins as mg
        >>> problem = mg.HardMargin([[0], [4]], [-1, 1])
        >>> round(problem.with_rows([2], 1).solve().margin, 3)
        1.0
        """
        return self._on(self._data.extended(X, y, sample_weight))

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in self.__dict__.items() if k not in _CACHED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**{name: frozen(value) for name, value in state.items()})

    @abstractmethod
    def _solve(self, run: Run, route: str = "auto", warm_start: Answer | None = None) -> Answer:
        """`solve` without its warning. `run.settings` holds the checked arguments."""

    @abstractmethod
    def _announced(self, solution: Answer, run: Run) -> Answer:
        """The solution, after a warning if it is not optimal."""

    @property
    def _free_intercept(self) -> bool:
        """Whether the dual forces the coefficients of φ(xᵢ) to sum to 0."""
        return True

    @cached_property
    def _gram(self) -> Gram:
        return Gram(self.kernel, self.X, free_intercept=self._free_intercept)

    @property
    def _n(self) -> int:
        return len(self._data)

    @property
    def _columns(self) -> tuple[str, ...] | None:
        return self._data.heading.columns

    @property
    def _takes_partitions(self) -> bool:
        """Whether these arguments allow a fit in passes over Dask's partitions."""
        return False

    def _take_data(self) -> None:
        """Check the rows, unless they stay in their partitions."""
        given = vars(self)
        if self._takes_partitions and isinstance(self.kernel, Linear):
            self._set(_partitions=Partitions.of(self.X, given["y"], given["sample_weight"]))
        if self._partitions:
            del given["X"], given["y"]
        else:
            self._check_data()

    @cached_property
    def _gathered(self) -> Self:
        """For a problem on partitions, the same with its rows in memory."""
        assert self._partitions is not None
        whole = copy.copy(self)
        whole._set(X=self._partitions.X, y=self._partitions.y, _partitions=None)
        whole._check_data()
        return whole

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in _FROM_THE_ROWS or not self._partitions:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return getattr(self._gathered, name)

    def _check_data(self) -> None:
        given = {name: vars(self)[name] for name in _BY_ROW if name in vars(self)}
        self._set(**dict(zip(given, gathered(*given.values()), strict=True)))
        self._hold(Dataset.of(self.X, square=isinstance(self.kernel, Precomputed)), "X")

    @property
    def _arguments(self) -> dict[str, Any]:
        """Those of the constructor, which leaves any partitions where they are."""
        rows = self._partitions
        return {
            name: getattr(rows if rows and name in _BY_ROW else self, name)
            for name in (field.name for field in fields(self) if field.init)
        }

    @property
    def _shape(self) -> str:
        return str(self._partitions or f"{self._n} × {self.X.shape[1]}")

    def _made_anew(self, arguments: dict[str, Any], changes: dict[str, Any]) -> Self:
        """With these changes to these arguments. Rows that stay are not checked again."""
        rows = {} if self._partitions else {"X": self._data}
        changed = type(self)(**{**arguments, **rows, **changes})
        if changed._partitions and self._partitions and not changes.keys() & _BY_ROW:
            changed._set(_partitions=self._partitions)
        return changed

    def _hold(self, data: Dataset, *names: str) -> None:
        """Keep the dataset, and show these parts of it in place of the arguments given."""
        self._set(_data=data, **{name: getattr(data, name) for name in names})

    def _on(self, data: Dataset) -> Self:
        """The same problem on other data."""
        parts = {"X": data, "y": data.y, "sample_weight": data.sample_weight}
        if isinstance(factors := getattr(self, "class_weight", None), dict):
            parts["class_weight"] = ClassWeights(factors)
        return self.replace(**{name: part for name, part in parts.items() if part is not None})

    def _set(self, **values: Any) -> None:
        self.__dict__.update(values)
