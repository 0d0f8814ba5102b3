"""node2vec (Grover and Leskovec, 2016): biased random walks over a graph, read as sentences by a skip-gram model."""

import numpy as np
from scipy.sparse import csr_array

from slatewise.core.arrays import Array, Codes, Doubles, Floats, Ints, compiled
from slatewise.core.ragged import Sparse

WALKS, LENGTH, WINDOW, NEGATIVES = 10, 20, 5, 5  # shorter than the paper's 80 and 10, which cost eight times as much
MOST_STEPS = 20_000_000  # beyond this each node starts fewer walks, and at least one
RATE = 0.025


def undirected(firsts: Array, seconds: Array, nodes: int) -> Sparse:
    """Each node's sorted neighbours, weighted by how often the pair is given."""
    ends = np.concatenate([firsts, seconds]), np.concatenate([seconds, firsts])
    return Sparse.from_scipy(csr_array((np.ones(len(ends[0]), np.float32), ends), (nodes, nodes)).sorted_indices())


@compiled
def _step(offsets: Ints, neighbours: Codes, so_far: Doubles, node: int, random: np.random.Generator) -> int:
    start, stop = offsets[node], offsets[node + 1]
    lot = so_far[start] + random.random() * (so_far[stop] - so_far[start])
    return int(neighbours[start + np.searchsorted(so_far[start + 1 : stop], lot, "right")])


@compiled
def _walks(
    offsets: Ints, neighbours: Codes, so_far: Doubles, starts: Ints, p: float, q: float, random: np.random.Generator
) -> Codes:
    """A step is drawn by edge weight, and then accepted in proportion to its bias."""
    paths, largest = np.empty((len(starts), LENGTH), np.int32), max(1 / p, 1, 1 / q)
    for walk in range(len(starts)):
        paths[walk, 0] = starts[walk]
        for place in range(1, LENGTH):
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
    return paths


def walks(graph: Sparse, starts: Ints, p: float, q: float, random: np.random.Generator) -> Codes:
    """`[starts, LENGTH]`. Going back is weighted by `1 / p`, and going two steps from there by `1 / q`."""
    so_far = np.concatenate([[0], graph.values.cumsum(dtype=np.float64)])
    return _walks(graph.offsets, graph.indices, so_far, starts, float(p), float(q), random)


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
    """`[nodes, width]`. Every node must have an edge."""
    nodes = len(graph.offsets) - 1
    vectors = (random.random((nodes, width), np.float32) - np.float32(0.5)) / np.float32(width)
    if nodes:
        starts = np.tile(np.arange(nodes), np.clip(MOST_STEPS // (nodes * LENGTH), 1, WALKS))
        paths = walks(graph, random.permutation(starts), p, q, random)
        often = np.bincount(paths.ravel()) ** 0.75
        noise = np.arange(len(often), dtype=np.int32).repeat(np.ceil(10 * often / often.mean()).astype(np.int64))
        _skip_gram(paths, noise, vectors, np.zeros_like(vectors), random)
    return vectors
