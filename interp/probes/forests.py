"""Random forests and extra trees with scikit-learn's default rules, on features rounded to 256 levels.

Three things make them fast: a counting sort in place of a comparison sort, a Gini score that is updated a
row at a time, and growing only the branches that a row to be predicted goes down. No tree is kept.
"""

from dataclasses import dataclass

import numpy as np
import torch
from joblib import Parallel, delayed
from numba import njit

TREES, LEVELS = 100, 256
_GROVE = 10  # trees a task; fixed, so that the votes add up alike on any number of threads


@dataclass(frozen=True, eq=False)
class Coded:
    """(features, rows) levels of the rows to fit on and to predict, and where the former are above 0."""

    fit: np.ndarray
    new: np.ndarray
    starts: np.ndarray
    rows: np.ndarray


def code(fit: np.ndarray, new: np.ndarray) -> Coded:
    """Level 0 is a feature's lowest value in `fit`, such as a word's absence, and no other."""
    low, width = fit.min(axis=0), np.ptp(fit, axis=0)
    scale = (LEVELS - 1) / np.where(width > 0, width, 1)
    fit, new = (
        np.ascontiguousarray(np.ceil((x - low) * scale).clip(0, LEVELS - 1).astype(np.uint8).T)
        for x in (fit, new)
    )
    starts = np.r_[0, np.count_nonzero(fit, axis=1).cumsum()]
    return Coded(fit, new, starts, np.nonzero(fit)[1].astype(np.uint32))


def forest_votes(coded: Coded, labels: np.ndarray, extra: bool, seed: int) -> np.ndarray:
    """(new rows, classes) mean leaf shares. `labels` are codes from 0, and `extra` asks for extra trees."""
    seeds = np.random.SeedSequence([seed, extra]).generate_state(TREES).reshape(-1, _GROVE)
    given = (coded.fit, coded.new, coded.starts, coded.rows, labels.astype(np.uint32), extra)
    tasks = (delayed(_grove)(*given, some) for some in seeds)
    return np.sum(Parallel(torch.get_num_threads(), backend="threading")(tasks), axis=0) / TREES


@njit(cache=True, nogil=True, error_model="numpy")  # no check for division by 0, which never happens
def _grove(
    fit: np.ndarray,
    new: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    extra: bool,
    seeds: np.ndarray,
) -> np.ndarray:
    (features, count), classes = fit.shape, labels.max() + 1
    votes, tries = np.zeros((new.shape[1], classes)), max(1, int(features**0.5))
    found, scratch = np.empty(count, np.int64), np.empty(count, np.int64)
    totals, above, buckets = (
        np.empty(classes, np.int64),
        np.empty(classes, np.int64),
        np.empty(LEVELS, np.int64),
    )
    for seed in seeds:
        np.random.seed(seed)
        weights = np.full(count, int(extra))
        for _ in range(0 if extra else count):
            weights[np.random.randint(0, count)] += 1
        # Unsigned, so that indexing with them needs no check for a negative number.
        members, asked = np.nonzero(weights)[0].astype(np.uint32), np.arange(new.shape[1]).astype(np.uint32)
        order = np.arange(features)
        node_of, node = np.zeros(count, np.int32), 0
        waiting = [(0, len(members), 0, len(asked))]
        while waiting:
            first, last, first_asked, last_asked = waiting.pop()
            if first_asked == last_asked:
                continue
            node += 1
            totals.fill(0)
            inside = members[first:last]
            for row in inside:
                node_of[row] = node
                totals[labels[row]] += weights[row]
            weight, squares = 0, 0
            for total in totals:
                weight, squares = weight + total, squares + total * total
            best, chosen, cut = 0.0, -1, 0
            for tried in range(features if squares < weight * weight else 0):
                if tried >= tries and chosen >= 0:
                    break
                pick = tried + int(np.random.random() * (features - tried))
                order[tried], order[pick] = order[pick], order[tried]
                feature, size = order[tried], 0
                levels = fit[feature]
                # The node's rows above level 0, as level * 2**32 + row, from the shorter of two lists.
                if starts[feature + 1] - starts[feature] < last - first:
                    for row in rows[starts[feature] : starts[feature + 1]]:
                        found[np.uint32(size)] = row
                        size += node_of[row] == node
                    for n in range(size):
                        found[n] += np.int64(levels[found[n]]) << 32
                else:
                    for row in inside:
                        found[np.uint32(size)] = (np.int64(levels[row]) << 32) + row
                        size += levels[row] > 0
                if not size:
                    continue
                above.fill(0)
                zeros = size < last - first
                if extra:
                    score, level = _random_cut(found, size, zeros, labels, totals, above, weight)
                else:
                    _sort_down(found, size, scratch, buckets)
                    score, level = _best_cut(scratch, size, labels, weights, totals, above, weight, squares)
                if score > best:
                    best, chosen, cut = score, feature, level
            if chosen < 0:
                for place in range(first_asked, last_asked):
                    for label in range(classes):
                        votes[asked[place], label] += totals[label] / weight
                continue
            middle = _partition(members, first, last, fit[chosen], cut)
            middle_asked = _partition(asked, first_asked, last_asked, new[chosen], cut)
            waiting.append((first, middle, first_asked, middle_asked))
            waiting.append((middle, last, middle_asked, last_asked))
    return votes


@njit(inline="always")
def _sort_down(found: np.ndarray, size: int, ordered: np.ndarray, buckets: np.ndarray) -> None:
    if size < 32:
        for n in range(size):
            place = n
            while place and ordered[place - 1] < found[n]:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = found[n]
        return
    buckets.fill(0)
    for n in range(size):
        buckets[found[n] >> 32] += 1
    end = size
    for level in range(LEVELS):
        end -= buckets[level]
        buckets[level] = end
    for n in range(size):
        ordered[buckets[found[n] >> 32]] = found[n]
        buckets[found[n] >> 32] += 1


@njit(inline="always")
def _best_cut(
    ordered: np.ndarray,
    size: int,
    labels: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    above: np.ndarray,
    weight: int,
    squares: int,
) -> tuple[float, int]:
    """The least Gini impurity is the greatest sum, over the two sides, of squared counts over their total."""
    best, cut, moved, squares_above = 0.0, 0, 0, 0
    for n in range(size):
        row, level = np.uint32(ordered[n]), ordered[n] >> 32
        label, own = labels[row], weights[row]
        squares_above += own * (2 * above[label] + own)
        squares -= own * (2 * (totals[label] - above[label]) - own)
        above[label] += own
        moved += own
        below = ordered[n + 1] >> 32 if n + 1 < size else 0
        if below < level and moved < weight:
            score = squares_above / moved + squares / (weight - moved)
            if score > best:
                best, cut = score, (level + below) // 2
    return best, cut


@njit(inline="always")
def _random_cut(
    found: np.ndarray,
    size: int,
    zeros: bool,
    labels: np.ndarray,
    totals: np.ndarray,
    above: np.ndarray,
    weight: int,
) -> tuple[float, int]:
    low, high = 0 if zeros else LEVELS, 0
    for n in range(size):
        low, high = min(low, found[n] >> 32), max(high, found[n] >> 32)
    if low == high:
        return 0.0, 0
    cut, moved, squares_above, squares_below = low + int(np.random.random() * (high - low)), 0, 0, 0
    for n in range(size):
        above[labels[np.uint32(found[n])]] += found[n] >> 32 > cut
    for label in range(len(totals)):
        moved += above[label]
        squares_above += above[label] ** 2
        squares_below += (totals[label] - above[label]) ** 2
    return squares_above / moved + squares_below / (weight - moved), cut


@njit(inline="always")
def _partition(rows: np.ndarray, first: int, last: int, levels: np.ndarray, cut: int) -> int:
    """Put the rows at or under the cut first, and return where the others start."""
    for place in range(first, last):
        if levels[rows[place]] <= cut:
            rows[first], rows[place] = rows[place], rows[first]
            first += 1
    return first
