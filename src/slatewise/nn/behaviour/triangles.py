"""Mining TGIN's triangles: three items that are each clicked near the other two."""

import numpy as np

from slatewise.core.arrays import Codes, Doubles, Ints, compiled
from slatewise.core.batches import in_batches
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, lengths_of

NEAR = 20  # of an item's neighbours, the strongest are searched
POOL = 30  # of an item's triangles in each order, the most relevant are chosen among
THETA = 0.9  # how far relevance counts against diversity


@compiled
def _own(items: Ints, graph: Sparse, near: Sparse, corners: Codes, inner: Doubles) -> None:
    """Fill in each item's strongest triangles, with the mean weight of their edges."""
    offsets, neighbours, weights = graph
    found, means = np.empty((NEAR * NEAR, 3), np.int32), np.empty(NEAR * NEAR)
    for item in items:
        count = 0
        for one in range(near.offsets[item], near.offsets[item + 1]):
            start, stop = offsets[near.indices[one]], offsets[near.indices[one] + 1]
            theirs = neighbours[start:stop]
            for other in range(one + 1, near.offsets[item + 1]):
                edge = start + np.searchsorted(theirs, near.indices[other])
                if edge < stop and neighbours[edge] == near.indices[other]:
                    found[count, 0], found[count, 1], found[count, 2] = item, near.indices[one], near.indices[other]
                    means[count], count = (near.values[one] + near.values[other] + weights[edge]) / 3, count + 1
        best = np.argsort(-means[:count], kind="mergesort")[:POOL]
        corners[item, : len(best)], inner[item, : len(best)] = found[best], means[best]


@compiled
def diverse(relevance: Doubles, triangles: Codes, keywords: Sparse, marks: Ints, most: int) -> Ints:
    """The greedy choice of a DPP (Chen et al., 2018), whose likeness is the Jaccard index of the corners' keywords.

    `marks` is scratch, a zero for each keyword.
    """
    (offsets, tokens, _), count = keywords, len(triangles)
    words = np.empty((offsets[1:][triangles.ravel()] - offsets[triangles.ravel()]).sum(), np.int32)
    ends = np.zeros(count + 1, np.int64)
    for number in range(count):
        end = ends[number]
        for corner in triangles[number]:
            for place in range(offsets[corner], offsets[corner + 1]):
                words[end] = tokens[place]
                end, marks[tokens[place]] = end + 1 - marks[tokens[place]], 1
        marks[words[ends[number] : end]], ends[number + 1] = 0, end
    quality = np.exp(relevance / relevance.max() * THETA / (2 * (1 - THETA)))
    gains, factors, chosen = quality**2, np.zeros((count, most)), np.empty(most, np.int64)
    for turn in range(most):
        chosen[turn] = pick = gains.argmax()
        if gains[pick] < 1e-9:
            return chosen[:turn]
        ours, root = words[ends[pick] : ends[pick + 1]], np.sqrt(gains[pick])
        marks[ours] = 1
        for other in range(count):
            shared = 0
            for place in range(ends[other], ends[other + 1]):
                shared += marks[words[place]]
            entry = quality[pick] * quality[other] * shared / (len(ours) + ends[other + 1] - ends[other] - shared)
            for earlier in range(turn):
                entry -= factors[pick, earlier] * factors[other, earlier]
            factors[other, turn] = entry / root
            gains[other] -= factors[other, turn] ** 2
        marks[ours], gains[pick] = 0, 0
    return chosen


@compiled
def _mine(
    items: Ints, graph: Sparse, near: Sparse, own: Codes, inner: Doubles, keywords: Sparse, chosen: Codes
) -> None:
    """A triangle's order is the distance to its nearest corner. Its relevance is `sqrt(inner * outer)`, where `outer`
    is its corners' links to the item over their distances. A path's link is its weakest edge."""
    distances, links, marks = np.full(len(own), 3), np.zeros(len(own)), np.zeros(keywords.indices.max() + 1, np.int64)
    pool, relevance = np.empty((NEAR * POOL, 3), np.int32), np.empty(NEAR * POOL)
    for item in items:
        span = slice(graph.offsets[item], graph.offsets[item + 1])
        neighbours, strongest = graph.indices[span], near.indices[near.offsets[item] : near.offsets[item + 1]]
        distances[neighbours], links[neighbours], distances[item] = 1, graph.values[span], 0
        further = [np.int32(0) for _ in range(0)]
        for first in strongest if chosen.shape[1] > 2 else strongest[:0]:
            for edge in range(near.offsets[first], near.offsets[first + 1]):
                second = near.indices[edge]
                if distances[second] > 1:
                    if distances[second] == 3:
                        further.append(second)
                    distances[second], links[second] = 2, max(links[second], min(links[first], near.values[edge]))
        beyond = np.array(further)
        fronts = np.full(1, item, np.int32), strongest, beyond[np.argsort(-links[beyond], kind="mergesort")[:NEAR]]
        for order in range(chosen.shape[1]):
            count = 0
            for node in fronts[order]:
                for number in range(POOL):
                    one, other = own[node, number, 1], own[node, number, 2]
                    if one >= 0 and min(distances[one], distances[other]) >= order:
                        apart = order + min(distances[one], order + 1) + min(distances[other], order + 1)
                        relevance[count] = np.sqrt(
                            inner[node, number] * (links[node] + links[one] + links[other]) / apart
                        )
                        pool[count, 0], pool[count, 1], pool[count, 2], count = node, one, other, count + 1
            if count:
                best = np.argsort(-relevance[:count], kind="mergesort")[:POOL]
                picks = best[diverse(relevance[best], pool[best], keywords, marks, chosen.shape[2])]
                chosen[item, order, : len(picks)] = pool[picks]
        distances[neighbours], links[neighbours], distances[beyond], links[beyond], distances[item] = 3, 0, 3, 0, 3


def triangles(graph: Sparse, keywords: Sparse, orders: int, most: int) -> Codes:
    """`[items, orders, most, 3]` corners, with -1 for none. Every item must have a keyword."""
    count, near = len(graph.offsets) - 1, Candidates(*graph).best(NEAR).sparse
    linked = np.flatnonzero(lengths_of(graph.offsets))
    own, inner = np.full((count, POOL, 3), -1, np.int32), np.zeros((count, POOL))
    chosen, size = np.full((count, orders, most, 3), -1, np.int32), len(linked) // 16 + 1
    in_batches(lambda rows: _own(linked[rows], graph, near, own, inner), len(linked), size=size)
    in_batches(lambda rows: _mine(linked[rows], graph, near, own, inner, keywords, chosen), len(linked), size=size)
    return chosen
