"""Six classifiers with scikit-learn's defaults, on standardised features that many labellings share."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from interp.probes.forests import Coded, code, forest_votes

CLASSIFIERS = ("logistic", "ridge", "lda", "neighbours", "forest", "extra_trees")
TOP, NEIGHBOURS, ITERATIONS = 3, 5, 1000
_RANK_TOLERANCE = 1e-8  # the square of scikit-learn's, which is for singular values


class Suite:
    """Rows to `fit` on and `new` rows to predict, dense or sparse. What needs no labels is done once."""

    def __init__(self, fit: Any, new: Any, seed: int = 0) -> None:
        # Centring changes none of the six, and would fill a sparse matrix.
        scaler = StandardScaler(with_mean=not sparse.issparse(fit)).fit(fit)
        self.fit, self.new = (scaler.transform(x).astype(np.float32, copy=False) for x in (fit, new))
        self.seed = seed

    def guesses(self, labels: np.ndarray) -> np.ndarray:
        """(classifiers, new rows, 3) labels, best first. Ties go to the commoner, and -1 fills a gap."""
        classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        found = np.full((len(CLASSIFIERS), self.new.shape[0], TOP), -1, np.int32)
        common = np.argsort(-counts, kind="stable")
        for number, name in enumerate(CLASSIFIERS):
            scores = self.scores(name, codes) if len(classes) > 1 else np.zeros((self.new.shape[0], 1))
            ranked = np.argsort(-scores[:, common], axis=1, kind="stable")[:, :TOP]
            found[number, :, : ranked.shape[1]] = classes[common][ranked]
        return found

    def scores(self, classifier: str, codes: np.ndarray) -> np.ndarray:
        """(new rows, classes), for labels that are codes from 0 with none absent."""
        if classifier in ("forest", "extra_trees"):
            return forest_votes(self._coded, codes, classifier == "extra_trees", self.seed)
        if classifier == "logistic":
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "The number of unique classes")
                return LogisticRegression(max_iter=ITERATIONS).fit(self.fit, codes).predict_proba(self.new)
        members = np.eye(codes.max() + 1)[codes]
        if classifier == "neighbours":
            return members[self._neighbours].mean(axis=1)
        mean, counts = self._moments[0], members.sum(axis=0)
        sums = self.fit.T @ members - np.outer(mean, counts)  # (features, classes), centred
        if classifier == "ridge":
            weights, bias = linalg.cho_solve(self._ridge, 2 * sums), 2 * counts / len(codes) - 1
        else:
            weights = self._discriminants(sums / counts, counts)
            bias = np.log(counts / len(codes)) - (weights * sums / counts).sum(axis=0) / 2
        return self.new @ weights - mean @ weights + bias

    def _discriminants(self, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The scatter within classes is the total scatter less that of their means."""
        within = (self._moments[1] - (means * counts) @ means.T) / counts.sum()
        variances = np.diag(within)
        spread = np.sqrt(np.where(variances > 1e-10, variances, 1))
        values, vectors = linalg.eigh(within / np.outer(spread, spread), driver="evd")
        kept = values > _RANK_TOLERANCE
        whitening = vectors[:, kept] / np.sqrt(values[kept]) / spread[:, None]
        return whitening @ (whitening.T @ means)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the scatter about it."""
        x = self.fit.astype(float)
        mean = np.asarray(x.mean(axis=0)).ravel()
        return mean, _dense(x.T @ x) - x.shape[0] * np.outer(mean, mean)

    @cached_property
    def _ridge(self) -> Any:
        return linalg.cho_factor(self._moments[1] + np.eye(self.fit.shape[1]))

    @cached_property
    def _neighbours(self) -> np.ndarray:
        search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, self.fit.shape[0])).fit(self.fit)
        return search.kneighbors(self.new, return_distance=False)

    @cached_property
    def _coded(self) -> Coded:
        return code(_dense(self.fit), _dense(self.new))


def _dense(x: Any) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


@dataclass(frozen=True, eq=False)
class Marks:
    """For each classifier: which rows have their label among its three guesses, and its weighted F1."""

    hits: np.ndarray
    f1: np.ndarray


def mark(guesses: np.ndarray, truth: np.ndarray) -> Marks:
    f1 = [f1_score(truth, own[:, 0], average="weighted", zero_division=0) for own in guesses]
    return Marks((guesses == truth[:, None]).any(axis=2), np.array(f1))


def constant_guesses(labels: np.ndarray, rows: int) -> np.ndarray:
    """(1, rows, 3): the commonest of the training `labels`, whatever the features."""
    classes, counts = np.unique(labels, return_counts=True)
    return np.tile(classes[np.argsort(-counts, kind="stable")[:TOP]], (1, rows, 1))
