"""How alike the items of one list are, by their attributes."""

from collections.abc import Iterator, Sequence

import numpy as np

from slatewise.core.arrays import Codes, Doubles, Floats, Ints, as_codes, compiled
from slatewise.core.candidates import Candidates
from slatewise.core.dense import products, unit
from slatewise.data import names
from slatewise.features.context import Context
from slatewise.features.past import Past

MOST_COLUMNS = 4


def usual_columns(past: Past) -> list[str]:
    """Vectors, categories and tags, or failing those text. A type is the layout's business, and a link no trait."""
    kinds = {
        name: own.domain.kind
        for name, own in past.item_attributes.items()
        if names.describes(name) and name != "type" and names.plain(name) not in names.LINKS
    }
    traits = [*past.vectors, *(name for name, kind in kinds.items() if kind in ("category", "tags"))]
    return (traits or [name for name, kind in kinds.items() if kind == "text"])[:MOST_COLUMNS]


@compiled
def _add_cosines(offsets: Ints, tokens: Codes, cosines: Floats) -> None:
    owners = np.repeat(np.arange(len(offsets) - 1), offsets[1:] - offsets[:-1])
    order, start = np.argsort(tokens[offsets[0] : offsets[-1]]), 0
    scales = (1 / np.sqrt(np.maximum(offsets[1:] - offsets[:-1], 1))).astype(np.float32)
    for stop in range(1, len(order) + 1):
        if stop == len(order) or tokens[offsets[0] + order[stop]] != tokens[offsets[0] + order[start]]:
            for first in owners[order[start:stop]]:
                for second in order[start:stop]:
                    cosines[first, owners[second]] += scales[first] * scales[owners[second]]
            start = stop


def likenesses(context: Context, lists: Candidates, columns: Sequence[str]) -> Iterator[Floats]:
    """For each list, `[items, items]`: the mean of the columns' cosines, with ones on the diagonal."""
    past, times = context.past, context.requests.times[lists.owners]
    vectors = [unit(past.vectors[name].at(past, lists.items, times)) for name in columns if name in past.vectors]
    bags = [
        past.item_attributes[name].domain.members().rows(as_codes(context.item_values(lists, name)))
        for name in columns
        if name not in past.vectors
    ]
    for start, stop in zip(lists.offsets[:-1].tolist(), lists.offsets[1:].tolist(), strict=True):
        cosines = np.zeros((stop - start, stop - start), np.float32)
        for own in vectors:
            cosines += products(own[start:stop], own[start:stop])
        for bag in bags:
            _add_cosines(bag.offsets[start : stop + 1], bag.indices, cosines)
        cosines /= len(columns)
        np.fill_diagonal(cosines, 1)
        yield cosines


def diversity(context: Context, lists: Candidates, columns: Sequence[str]) -> Doubles:
    """For each list, one less the mean likeness of its pairs."""
    unlike = [(1 - own).sum() / max(len(own) * (len(own) - 1), 1) for own in likenesses(context, lists, columns)]
    return np.array(unlike, np.float64)
