"""How good each request's list is. Every function gives one figure for each request."""

import numpy as np

from slatewise.core.arrays import Doubles
from slatewise.core.candidates import Candidates


def accuracy(lists: Candidates, wanted: Candidates, k: int) -> dict[str, Doubles]:
    """Recall, NDCG, hit rate and MRR over the first `k` of each list. Every request wants something."""
    requests, places = len(wanted.lengths), lists.places
    hit = lists.among(wanted.sparse) & (places < k)
    owners, places = lists.owners[hit], places[hit]
    gains = 1 / np.log2(np.arange(k) + 2)
    hits = np.bincount(owners, minlength=requests)
    reciprocal = np.zeros(requests)
    np.maximum.at(reciprocal, owners, 1 / (places + 1))
    return {
        "recall": hits / wanted.lengths,
        "ndcg": np.bincount(owners, gains[places], requests) / gains.cumsum()[np.minimum(wanted.lengths, k) - 1],
        "hit_rate": (hits > 0).astype(np.float64),
        "mrr": reciprocal,
    }


def survival(candidates: Candidates, wanted: Candidates) -> Doubles:
    """The share of each request's wanted items that are among its candidates."""
    kept = np.bincount(wanted.owners, wanted.among(candidates.sparse), len(wanted.lengths))
    return np.asarray(kept / wanted.lengths)


def novelty(lists: Candidates, shares: Doubles) -> Doubles:
    """Mean surprise in bits, `-log2` of each listed item's share of past events."""
    total = np.bincount(lists.owners, -np.log2(shares[lists.items]), len(lists.lengths))
    return np.asarray(total / np.maximum(lists.lengths, 1))
