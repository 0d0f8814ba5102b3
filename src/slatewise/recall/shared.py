"""Lists that do not depend on the user, and so are worked out once for many requests."""

from collections.abc import Callable

import numpy as np

from slatewise.core.arrays import Array, Codes, pair_keys
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, offsets_of
from slatewise.features.context import Context
from slatewise.recall.spreading import spread


def shared_lists(
    context: Context, k: int, segments: Codes, scored: Callable[[int, int], tuple[Codes, Array]]
) -> Candidates:
    """Each request's best of `scored(time, segment)`, which is called once for requests that share both."""
    times, moments = np.unique(context.requests.times, return_inverse=True)
    _, first, groups = np.unique(pair_keys(moments, segments), return_index=True, return_inverse=True)
    lists = [scored(int(times[moments[row]]), int(segments[row])) for row in first]
    if not lists:
        return Candidates(*Sparse.empty(0))
    items, scores = (np.concatenate(part) for part in zip(*lists, strict=True))
    matrix = Sparse.of(offsets_of(np.array([len(items) for items, _ in lists])), items, scores)
    choice = Sparse.of(np.arange(len(context) + 1), groups)
    return Candidates(*spread(choice, matrix, len(context.past.items), k, context.excluded))
