"""Fit a judge's heads, from the features of each clip as recorded, damaged, and cut to one second."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, RidgeCV

from interp.evaluators.judge_file import Head, affine, with_products

RIDGE = 1.0  # for each standardised feature
# What the projection pays for a change that isn't emotion, against 1 for its squared error.
DAMAGE_COST, EXCERPT_COST, SHIFT_COST, VOICE_COST = 1.0, 0.5, 1.0, 2.0


@dataclass(frozen=True)
class Examples:
    """`features` is [clips, 3, width], and `ratings` [clips, ratings] may hold NaN.

    `shifts` [kinds, width] is the mean effect of each kind of damage. `voices` gives each clip's speaker
    number if it is neutral, else -1; all those speakers should then sound equally neutral to the head.
    """

    features: np.ndarray
    shifts: np.ndarray
    voices: np.ndarray
    classes: np.ndarray
    ratings: np.ndarray
    folds: np.ndarray


@dataclass(frozen=True)
class Fit:
    """A head, and what one fitted without its fold gives each clip. `coordinates` is [clips, 2, k]."""

    head: Head
    coordinates: np.ndarray
    probabilities: np.ndarray
    ratings: np.ndarray


def fit_head(examples: Examples, also_rated_from: np.ndarray | None = None) -> Fit:
    """Project, then classify and rate. The last two learn from held-out coordinates, to be calibrated."""
    classes, ratings, folds = examples.classes, examples.ratings, examples.folds
    project, z = _project(examples, _targets(classes, ratings))
    rated = with_products(z if also_rated_from is None else np.concatenate([z, also_rated_from], axis=-1))
    count = classes.max() + 1
    probabilities, predicted = np.zeros((len(z), count)), np.zeros(ratings.shape)
    for fold in np.unique(folds):
        test, train = folds == fold, folds != fold
        probabilities[test] = softmax(
            affine(z[test, 0], _classifier(z[train], classes[train], count)), axis=1
        )
        predicted[test] = affine(rated[test, 0], _rater(rated[train], ratings[train]))
    return Fit(
        Head(project, _classifier(z, classes, count), _rater(rated, ratings)), z, probabilities, predicted
    )


def _targets(classes: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """Each class, and each rating. A missing rating is taken as its class's mean."""
    one_hot = np.eye(classes.max() + 1)[classes]
    known = ~np.isnan(ratings)
    overall = np.nansum(ratings, axis=0) / known.sum(axis=0)
    class_means = (one_hot.T @ np.nan_to_num(ratings) + overall) / (one_hot.T @ known + 1)
    targets = np.column_stack([one_hot, np.where(known, ratings, class_means[classes])])
    return (targets - targets.mean(axis=0)) / targets.std(axis=0)


def _project(examples: Examples, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression that also pays for answering to damage, to the choice of words, or to the voice.

    The voice's cost matters with several corpora: without it, their recording conditions predict the label.
    """
    whole, folds, voices = examples.features[:, :2], examples.folds, examples.voices
    centre, scale = whole.mean(axis=(0, 1), dtype=float), whole.std(axis=(0, 1)) + 1e-6
    x = examples.features - centre.astype(np.float32)
    x /= scale
    width, speakers = x.shape[-1], np.unique(voices[voices >= 0])
    neutral = np.array([x[voices == speaker, :2].mean(axis=(0, 1)) for speaker in speakers]).reshape(
        -1, width
    )
    neutral -= neutral.sum(axis=0) / max(len(speakers), 1)

    def moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        recorded, damaged, excerpt = x[rows].swapaxes(0, 1)
        middle = (recorded + damaged) / 2
        terms = (
            (middle, 1.0),
            (damaged - recorded, DAMAGE_COST),
            (excerpt - recorded, EXCERPT_COST),
            (examples.shifts / scale, SHIFT_COST * len(middle)),
            (neutral[np.isin(speakers, voices[rows])], VOICE_COST * len(x) / max(len(speakers), 1)),
        )
        stacked = np.concatenate([term * cost**0.5 for term, cost in terms], dtype=np.float32)
        return stacked.T @ stacked, middle.T @ targets[rows].astype(np.float32)

    def solve(gram: np.ndarray, cross: np.ndarray) -> np.ndarray:
        gram[np.diag_indices(width)] += RIDGE * width
        return cho_solve(cho_factor(gram.T, overwrite_a=True, check_finite=False), cross)

    parts = {fold: moments(folds == fold) for fold in np.unique(folds)}
    gram, cross = (sum(terms[1:], terms[0]) for terms in zip(*parts.values(), strict=True))
    z = np.zeros((len(x), 2, targets.shape[1]))
    for fold, (own_gram, own_cross) in parts.items():
        z[folds == fold] = x[folds == fold, :2] @ solve(gram - own_gram, cross - own_cross)
    spread = z.std(axis=(0, 1)) + 1e-12
    weights = solve(gram, cross) / scale[:, None] / spread
    return np.vstack([weights, -centre @ weights]), z / spread


def _classifier(z: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Logistic regression with equal priors. A class without examples is never chosen."""
    weights = np.zeros((z.shape[-1] + 1, count))
    present = np.unique(classes)
    weights[-1, np.setdiff1d(np.arange(count), present)] = -100
    if len(present) > 1:
        model = LogisticRegression(class_weight="balanced", max_iter=1000)
        model.fit(np.concatenate(z), classes.repeat(2))
        weights[:, present[-len(model.coef_) :]] = np.vstack([model.coef_.T, model.intercept_])
    return weights


def _rater(terms: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    weights = np.zeros((terms.shape[-1] + 1, ratings.shape[1]))
    for n, rating in enumerate(ratings.T):
        if (known := ~np.isnan(rating)).any():
            model = RidgeCV(np.logspace(1, 4, 4)).fit(np.concatenate(terms[known]), rating[known].repeat(2))
            weights[:, n] = np.append(model.coef_, model.intercept_)
    return weights
