"""The probability above which a classifier of two classes is to predict the second."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels
from margins._base.errors import InputError
from margins._model.model import Model
from margins._selection.scoring import OF_LABELS, OF_POSITIVES, Scorer
from margins._selection.targets import Targets

_CANDIDATES = 100  # at most; a search tries them all for each of its settings
_HIGHEST = math.nextafter(1, 0)


@dataclass(frozen=True)
class Costs:
    """A metric: the mean cost of the mistakes, negated."""

    miss: float
    false_alarm: float
    positive: Any
    __name__ = "neg_mean_cost"

    @staticmethod
    def checked(given: Mapping[Any, Any], positive: Any) -> "Costs":
        if given.keys() != {"miss", "false_alarm"}:
            raise InputError(
                f"the threshold has costs for {list(given)}. Give one for 'miss' and one for "
                "'false_alarm'."
            )
        costs = {k: inputs.number(cost, f"the cost {k!r}", above=0) for k, cost in given.items()}
        return Costs(**costs, positive=positive)

    def __call__(self, actual: Labels, predicted: Labels, sample_weight: Any = None) -> float:
        costs = np.where(actual == self.positive, self.miss, self.false_alarm)
        return -float(np.average(costs * (actual != predicted), weights=sample_weight))


@dataclass(frozen=True, eq=False)
class Threshold:
    """A fixed probability, or else the score that the threshold is to make the most of."""

    fixed: float | None = None
    scorer: Scorer | None = None

    @staticmethod
    def checked(given: Any, targets: Targets) -> "Threshold | None":
        if given is None:
            return None
        if (classes := targets.classes) is None or len(classes) != 2:
            has = "several labels in a row" if classes is None else f"{len(classes)} classes"
            raise InputError(
                f"a threshold chooses between two classes, but y has {has}. Train on whether a row "
                "has the one that matters, or give that one more class weight."
            )
        if isinstance(given, numbers.Real):
            if not 0 < float(given) < 1:
                raise InputError(f"threshold is {given}. Give a probability between 0 and 1.")
            return Threshold(fixed=float(given))
        if isinstance(given, Mapping):
            return Threshold(scorer=Scorer(Costs.checked(given, classes[1]), targets))
        named = isinstance(given, str) and given in OF_LABELS
        if (named or callable(given)) and not (scorer := Scorer.checked(given, targets)).ranks:
            scorer.require_gain([(targets.used, targets.used)])
            return Threshold(scorer=scorer)
        raise InputError(
            f"threshold is {given!r}. Give a probability, the costs of a miss and of a "
            f"false_alarm, or a score that depends on the threshold: {', '.join(OF_LABELS)}."
        )

    @property
    def scoring(self) -> Any:
        """What a search should maximise, where the caller has not said."""
        return self.scorer and self.scorer.scoring

    def applied(self, model: Model, rows: Indices, decision: Floats) -> Model:
        """The model with its threshold, given f at these rows from fits that had not seen them."""
        if (scorer := self.scorer) is None:
            return model.with_threshold(float(self.fixed or 0))
        assert scorer.targets.classes is not None
        codes = scorer.targets.classes.searchsorted(np.asarray(model.classes))
        p = model._probabilities(decision)[:, 1]
        candidates = _candidates(p, scorer.targets.values[rows] == codes[1])
        scores = [scorer(rows, np.where(p > each, codes[1], codes[0])) for each in candidates]
        best = np.flatnonzero(scores == np.max(scores))
        return model.with_threshold(candidates[best[len(best) // 2]])

    def note(self, model: Model, targets: Targets) -> str:
        """What was chosen, in words."""
        assert model.classes is not None
        label, threshold = model.classes.tolist()[1], model._threshold
        aim = f", which gave the best {self.scorer.name} on held-out rows" if self.scorer else ""
        said = f"{label!r} is predicted above the probability threshold {threshold:.4g}{aim}."
        sided = self.scoring in OF_POSITIVES or isinstance(self.scoring, Costs)
        if sided and np.average(targets.values, weights=targets.weights) > 0.6:
            said += (
                " That is the commoner class. If the other one matters, rename the labels so that "
                "it sorts last, or use f1_macro, which treats both alike."
            )
        return said


def _candidates(p: Floats, positive: Any) -> Floats:
    """Thresholds midway between a negative row and the positive one above it, and at both ends.

    Any other could be moved past a row so as to mend a mistake and make none.
    """
    values, places = np.unique(p, return_inverse=True)
    has = [np.bincount(places, side, len(values)) > 0 for side in (~positive, positive)]
    between = ((values[:-1] + values[1:]) / 2)[has[0][:-1] & has[1][1:]]
    spread = between[:: len(between) // _CANDIDATES + 1]
    return np.array([values[0] / 2, *spread, (1 + values[-1]) / 2]).clip(math.ulp(0), _HIGHEST)
