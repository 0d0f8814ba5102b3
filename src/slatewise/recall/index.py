"""Finding the vectors with the largest inner products: all are tried if they are few, and else Faiss picks some."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, compiled
from slatewise.core.batches import openmp_threads
from slatewise.core.memory import fetch_ahead
from slatewise.core.ragged import Sparse, lengths_of
from slatewise.core.selection import strongest

EXACT_UP_TO = 50_000  # vectors
TOP, SHARE = 100, 0.975  # searches are made just wide enough to find this share of the exact top, for real requests
AHEAD = 8  # rows on their way from memory
SURPLUS = (2, 4, 8, 16, 32)  # how many times more are fetched by their 4-bit codes than are kept by their vectors


@compiled
def _best(queries: Floats, vectors: Floats, rows: Codes, barred: Codes, k: int) -> tuple[Codes, Floats]:
    """Of the sorted rows, each scored by the query that suits it best."""
    scores = np.full(len(rows), -np.inf, np.float32)
    for place in range(len(rows)):
        row = np.uint32(rows[place])
        fetch_ahead(vectors, rows[min(place + AHEAD, len(rows) - 1)])
        for query in range(len(queries)):
            total = np.float32(0)
            for column in range(vectors.shape[1]):
                total += queries[query, column] * vectors[row, column]
            scores[place] = max(scores[place], total)
    for item in barred:
        found = np.searchsorted(rows, item)
        if found < len(rows) and rows[found] == item:
            scores[found] = -np.inf
    best = strongest(scores, rows, k)
    best = best[scores[best] > -np.inf]
    return rows[best], scores[best]


def _even(vectors: Floats) -> Floats:
    """A code stands for two numbers."""
    return np.ascontiguousarray(np.pad(vectors, [(0, 0), (0, 1)]) if vectors.shape[1] % 2 else vectors)


class Index:
    """Arrays: `vectors`, and for many of them Faiss's `lists`, and the `breadth` of a search: probes and surplus."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.vectors = arrays, arrays["vectors"]
        self.breadth = tuple(arrays["breadth"].tolist()) if "breadth" in arrays else None

    @classmethod
    def built(cls, vectors: Floats, sample: Callable[[], Floats]) -> "Index":
        """`sample` gives `[requests, queries, width]`, like those that will be asked."""
        index = cls({"vectors": vectors})
        if len(vectors) <= EXACT_UP_TO or not len(asked := sample()):
            return index
        import faiss

        faiss.omp_set_num_threads(openmp_threads())
        padded, lists = _even(vectors), int(len(vectors) ** 0.5)
        width = padded.shape[1]
        made = faiss.index_factory(width, f"IVF{lists},PQ{width // 2}x4fsr", faiss.METRIC_INNER_PRODUCT)
        made.train(padded[np.random.default_rng(0).permutation(len(padded))[: 100 * lists]])
        made.add(padded)
        trial = cls({"vectors": vectors, "lists": faiss.serialize_index(made)})
        breadth = trial._narrowest(asked, lists)
        return cls(trial.arrays | {"breadth": np.array(breadth)}) if breadth else index

    def _narrowest(self, asked: Floats, lists: int) -> tuple[int, int] | None:
        nothing = np.zeros(0, np.int32)
        exact = [_best(queries, self.vectors, self._rows, nothing, TOP)[1][-1] for queries in asked]

        def enough(breadth: tuple[int, int]) -> bool:
            found = (_best(own, self.vectors, self._shortlist(own, TOP, breadth), nothing, TOP)[1] for own in asked)
            hits = sum(int((scores >= least).sum()) for scores, least in zip(found, exact, strict=True))
            return hits >= SHARE * TOP * len(asked)

        def cost(breadth: tuple[int, int]) -> float:  # a vector costs about as much as a hundred codes
            return breadth[0] * len(self.vectors) / lists + 100 * TOP * breadth[1]

        probes = np.unique(np.geomspace(4, lists, 14).round().astype(int)).tolist()
        return next(filter(enough, sorted(((own, more) for own in probes for more in SURPLUS), key=cost)), None)

    @cached_property
    def _rows(self) -> Codes:
        return np.arange(len(self.vectors), dtype=np.int32)

    @cached_property
    def _lists(self) -> Any:
        import faiss

        return faiss.deserialize_index(self.arrays["lists"])

    def _shortlist(self, queries: Floats, k: int, breadth: tuple[int, ...]) -> Codes:
        """One query at a time, which keeps Faiss to the calling thread. Deeper searches probe more lists."""
        import faiss

        wide = faiss.SearchParametersIVF()
        wide.nprobe = min(round(breadth[0] * max(k / TOP, 1) ** 0.5), self._lists.nlist)
        fetched = max(k, TOP) * breadth[1]
        rows = np.unique([self._lists.search(query[None], fetched, params=wide)[1] for query in _even(queries)])
        return rows[rows >= 0].astype(np.int32)

    def search(self, queries: Floats, k: int, barred: Sparse) -> Sparse:
        """The best rows for `[requests, queries, width]`, best first. A request of zeros gets none."""
        lengths, found = np.zeros(len(queries) + 1, np.int64), [(np.zeros(0, np.int32), np.zeros(0, np.float32))]
        depths: Ints = k + lengths_of(barred.offsets)
        for request in np.flatnonzero(queries.any(axis=(1, 2))).tolist():
            own, rows, depth = queries[request], self._rows, int(depths[request])
            if self.breadth and 20 * depth * self.breadth[1] < len(rows):
                rows = self._shortlist(own, depth, self.breadth)
                rows = rows if len(rows) >= depth else self._rows
            unwanted = barred.indices[barred.offsets[request] : barred.offsets[request + 1]]
            found.append(_best(own, self.vectors, rows, unwanted, k))
            lengths[request + 1] = len(found[-1][0])
        return Sparse(lengths.cumsum(), *map(np.concatenate, zip(*found, strict=True)))
