"""One split by whole groups into rows to fit on, to choose a classifier on, and to test on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from interp.files import digest
from interp.probes.suite import Marks, Suite, mark

HELD_OUT, MOST_FITTED = 0.2, 10_000
_RUNS, _SHORTEST_RUN = 50, 4

# Features of the rows to fit on and of the rows to predict, from their numbers.
Features = Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]


def runs_of(rows: int) -> np.ndarray:
    """Groups for rows that have none: up to 50 runs of neighbours, numbered in order."""
    return np.arange(rows) * max(min(_RUNS, rows // _SHORTEST_RUN), min(rows, 3)) // max(rows, 1)


def held_out(groups: ArrayLike, seed: int, fewest: int = 1) -> np.ndarray:
    """Which rows lie in a random fifth of the groups. The draw goes by names, and not by row order."""
    names = np.asarray(groups).astype(str)
    order = sorted(set(names.tolist()), key=lambda name: digest([seed, name]))
    return np.isin(names, order[: max(fewest, round(HELD_OUT * len(order)))])


def validation_rows(groups: np.ndarray, test: np.ndarray, seed: int) -> np.ndarray:
    """A fifth of the training groups or, if there is only one, of its runs of rows."""
    inner, found = groups[~test], np.zeros(len(test), bool)
    found[~test] = held_out(inner if len(set(inner)) > 1 else runs_of(len(inner)), seed)
    return found


@dataclass(frozen=True, eq=False)
class Holdout:
    """Masks of the `test` rows, and of the training rows that serve for `validation`."""

    test: np.ndarray
    validation: np.ndarray
    seed: int = 0

    def stages(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Rows to fit on and to predict, so that the validation rows come first and then the test rows.

        The test's classifiers also learn from the validation rows, unless they have 10,000 without them.
        """
        shuffled = np.random.default_rng(self.seed).permutation(len(self.test))
        inner, whole = (
            np.sort(shuffled[~left_out[shuffled]][:MOST_FITTED])
            for left_out in (self.test | self.validation, self.test)
        )
        validation, test = np.flatnonzero(self.validation), np.flatnonzero(self.test)
        if len(inner) == MOST_FITTED:
            return [(inner, np.r_[validation, test])]
        return [(inner, validation), (whole, test)]

    def guesser(self, features: Features) -> Callable[[np.ndarray], np.ndarray]:
        """A function from every row's label to the classifiers' guesses, which `marks` reads."""
        suites = [(fit, Suite(*features(fit, new), self.seed)) for fit, new in self.stages()]
        return lambda labels: np.concatenate([suite.guesses(labels[fit]) for fit, suite in suites], axis=1)

    def marks(self, guesses: np.ndarray, labels: np.ndarray, select: str = "validation") -> tuple[Marks, int]:
        """The marks on the test rows, and the number of the classifier with the best weighted F1."""
        on_validation, on_test = np.split(guesses, [self.validation.sum()], axis=1)
        tested = mark(on_test, labels[self.test])
        judged = tested if select == "test" else mark(on_validation, labels[self.validation])
        return tested, int(judged.f1.argmax())
