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
    "X", "y", "_data", "_weights", "_signs", "_classes", "_learned", "_places", "_parts"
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
        """Solve to a certified relative gap of `tol`, on the route that suits the size.

        route: "osqp" (CVXPY; up to 200 rows by default), "sparse" (linear kernel), "working_set"
            (any kernel) or "highs" (L1 penalty with the hinge loss).
        time_limit: seconds, after which the best answer so far is certified and returned.
        warm_start: an earlier solution or a model. Its support vectors are found among the rows by
            their values, so rows may have come and gone.
        threads: how many to use; all cores by default.
        memory: bytes that the solve may add to twice the data; 1 GiB by default.
        progress: whether to show a bar. By default one appears after two seconds, on a terminal or
            in a notebook.
        allow_indefinite: accept a kernel that is not PSD, and find a stationary point.
        client: a `dask.distributed.Client`, whose workers share the kernel products, or make the
            passes over the partitions where X is a Dask collection.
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
        run = Run(settings)
        return self._announced(self._solve(run, route, warm_start), run)

    @abstractmethod
    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed, as in `problem.replace(C=10)`."""

    def without_rows(self, rows: Any) -> Self:
        """The same problem without these rows: a row number, several, or a mask."""
        return self._on(self._data.without(rows))

    def with_rows(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """The same problem with more rows at the end. A single row may be given flat.

        With `Precomputed`, a new row holds its kernel values against the old rows, then the new.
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
