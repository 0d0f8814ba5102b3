"""node2vec (Grover and Leskovec, 2016): biased random walks over a graph, read as sentences by a skip-gram model."""

import numpy as np
from scipy.sparse import csr_array

from slatewise.core.arrays import Array, Codes, Doubles, Floats, Ints, compiled
from slatewise.core.ragged import Sparse
from slatewise.features.history import Histories

WALKS, LENGTH, WINDOW, NEGATIVES = 10, 20, 5, 5  # shorter than the paper's 80 and 10, which cost eight times as much
MOST_STEPS = 20_000_000  # beyond this each node starts fewer walks, and at least one
RATE = 0.025
CLOSE = 3  # consecutive clicks


def undirected(firsts: Array, seconds: Array, nodes: int, weights: Floats | None = None) -> Sparse:
    """Each node's sorted neighbours, weighted by how often the pair is given, or by the sum of its weights."""
    ends = np.concatenate([firsts, seconds]), np.concatenate([seconds, firsts])
    values = np.ones(len(ends[0]), np.float32) if weights is None else np.tile(weights, 2)
    return Sparse.from_scipy(csr_array((values, ends), (nodes, nodes)).sorted_indices())


def co_clicks(clicks: Histories, items: int, weights: Floats | None = None) -> Sparse:
    """The graph of items that a user chose close together. A pair has the weight of its later click."""
    weights, pairs = np.ones(len(clicks), np.float32) if weights is None else weights, []
    for step in range(1, CLOSE):
        near = (clicks.owners[step:] == clicks.owners[:-step]) & (clicks.items[step:] != clicks.items[:-step])
        near &= weights[step:] > 0
        pairs.append((clicks.items[:-step][near], clicks.items[step:][near], weights[step:][near]))
    firsts, seconds, summed = map(np.concatenate, zip(*pairs, strict=True))
    return undirected(firsts, seconds, items, summed)


@compiled
def _step(offsets: Ints, neighbours: Codes, so_far: Doubles, node: int, random: np.random.Generator) -> int:
    start, stop = offsets[node], offsets[node + 1]
    lot = so_far[start] + random.random() * (so_far[stop] - so_far[start])
    return int(neighbours[start + np.searchsorted(so_far[start + 1 : stop], lot, "right")])


@compiled
def _walk(
    offsets: Ints, neighbours: Codes, so_far: Doubles, paths: Codes, p: float, q: float, random: np.random.Generator
) -> None:
    """Fill each path from its first node. A step is drawn by edge weight, and accepted in proportion to its bias."""
    largest = max(1 / p, 1, 1 / q)
    for walk in range(len(paths)):
        for place in range(1, paths.shape[1]):
            while True:
                node = _step(offsets, neighbours, so_far, paths[walk, place - 1], random)
                if place == 1 or p == q == 1:
                    break
                came_from = paths[walk, place - 2]
                near = neighbours[offsets[came_from] : offsets[came_from + 1]]
                adjacent = near[min(int(np.searchsorted(near, node)), len(near) - 1)] == node
                if random.random() * largest < (1 / p if node == came_from else 1 if adjacent else 1 / q):
                    break
            paths[walk, place] = node


class Walker:
    """Going back is weighted by `1 / p`, and going two steps from there by `1 / q`."""

    def __init__(self, graph: Sparse, random: np.random.Generator, p: float = 1, q: float = 1) -> None:
        self.graph, self.random, self.biases = graph, random, (float(p), float(q))
        self._so_far = np.concatenate([[0], graph.values.cumsum(dtype=np.float64)])

    def walks(self, starts: Array, length: int = LENGTH) -> Codes:
        """`[starts, length]`, the start included. Each start must have an edge."""
        paths = np.empty((len(starts), length), np.int32)
        paths[:, 0] = starts
        _walk(self.graph.offsets, self.graph.indices, self._so_far, paths, *self.biases, self.random)
        return paths


@compiled
def _skip_gram(paths: Codes, noise: Codes, vectors: Floats, contexts: Floats, random: np.random.Generator) -> None:
    """A node is told apart from noise by each node near it. Those share the noise, which keeps it in the cache."""
    width = vectors.shape[1]
    change, targets = np.empty(width, np.float32), np.empty(1 + NEGATIVES, np.uint32)
    for walk in range(len(paths)):
        rate = RATE * max(1 - walk / len(paths), 1e-3)
        for place in range(LENGTH):
            targets[0], reach = paths[walk, place], 1 + int(random.random() * WINDOW)
            for target in range(1, 1 + NEGATIVES):
                targets[target] = noise[int(random.random() * len(noise))]
            for near in range(max(place - reach, 0), min(place + reach + 1, LENGTH)):
                if near == place:
                    continue
                node = np.uint32(paths[walk, near])
                change[:] = 0
                for target in range(1 + NEGATIVES):
                    other, product = targets[target], np.float32(0)
                    for column in range(width):
                        product += vectors[node, column] * contexts[other, column]
                    step = np.float32(rate * ((target == 0) - 1 / (1 + np.exp(-product))))
                    for column in range(width):
                        change[column] += step * contexts[other, column]
                        contexts[other, column] += step * vectors[node, column]
                for column in range(width):
                    vectors[node, column] += change[column]


def node2vec(graph: Sparse, width: int, p: float, q: float, random: np.random.Generator) -> Floats:
    """`[nodes, width]`. A node with no edge keeps a small random vector."""
    linked = np.flatnonzero(np.diff(graph.offsets))
    vectors = (random.random((len(graph.offsets) - 1, width), np.float32) - np.float32(0.5)) / np.float32(width)
    if len(linked):
        starts = np.tile(linked, np.clip(MOST_STEPS // (len(linked) * LENGTH), 1, WALKS))
        paths = Walker(graph, random, p, q).walks(random.permutation(starts))
        often = np.bincount(paths.ravel()) ** 0.75
        noise = np.arange(len(often), dtype=np.int32).repeat(np.ceil(10 * often / often.mean()).astype(np.int64))
        _skip_gram(paths, noise, vectors, np.zeros_like(vectors), random)
    return vectors
