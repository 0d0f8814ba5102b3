"""The vector index on a million items, against its own exact search and NumPy's, on one thread.

    .venv/bin/python benchmarks/index.py FOLDER [--graph]

FOLDER holds the referee's beauty. No public log here has a million items, so those are generated: from a channel's
real vectors, with its real requests; and as pure noise, which is the worst case. `--graph` adds Faiss's HNSW.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import slatewise as sw
from slatewise.core.ragged import Sparse
from slatewise.core.registry import build
from slatewise.core.requests import Requests
from slatewise.features.building import past_of
from slatewise.recall.index import Index

ITEMS, TUNING, ASKED, TOP = 1_000_000, 200, 300, 100
RANDOM = np.random.default_rng(0)


def grown(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each new item is a real one, plus noise half as large as the real ones' own spread, in the same directions."""
    past = past_of(sw.load(folder / "events.csv", folder / "items.csv"))
    channel = build(sw.Source, {"use": name, "epochs": 10}).fitted(past)
    real, users = channel.learned["index/vectors"], RANDOM.permutation(len(past.users))[: TUNING + ASKED]
    shape = np.linalg.cholesky(np.cov(real.T)).T.astype(np.float32)
    vectors = RANDOM.choice(real, ITEMS) + RANDOM.standard_normal((ITEMS, len(shape)), np.float32) @ shape / 2
    return vectors, channel.queries(sw.Context(past, Requests(users.astype(np.int32), np.full(len(users), past.now))))


def timed(search: Callable[[np.ndarray], np.ndarray], queries: np.ndarray) -> tuple[list[np.ndarray], float]:
    """The lists, and the median milliseconds."""
    lists, seconds = [], []
    with threadpool_limits(1):
        for query in queries:
            started = perf_counter()
            lists.append(search(query))
            seconds.append(perf_counter() - started)
    return lists, 1_000 * float(np.median(seconds))


def measure(title: str, vectors: np.ndarray, queries: np.ndarray, graph: bool) -> None:
    tuning, asked, nothing = queries[:TUNING], queries[TUNING:], Sparse.empty(1)
    whole = Index({"vectors": vectors})
    exact, ours = timed(lambda query: whole.search(query[None], TOP, nothing).indices, asked)
    blas = timed(lambda query: (vectors @ query[0]).argpartition(-TOP)[-TOP:], asked)[1]

    def row(name: str, building: float, search: Callable[[np.ndarray], np.ndarray]) -> None:
        lists, milliseconds = timed(search, asked)
        found = np.mean([np.isin(best, own).mean() for best, own in zip(exact, lists, strict=True)])
        times = f"{milliseconds:.2f} | {ours:.1f} | {blas:.1f} | {min(ours, blas) / milliseconds:.1f}x"
        print(f"| {title} | {name} | {building:.0f} | {found:.1%} | {times} |", flush=True)

    started = perf_counter()
    index = Index.built(vectors, lambda: tuning)
    row(
        f"ours {index.breadth}", perf_counter() - started, lambda query: index.search(query[None], TOP, nothing).indices
    )
    if graph:
        started, hnsw = perf_counter(), faiss.IndexHNSWFlat(vectors.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
        hnsw.add(vectors)
        building = perf_counter() - started
        for hnsw.hnsw.efSearch in (400, 1_600):
            row(f"HNSW, ef {hnsw.hnsw.efSearch}", building, lambda query: hnsw.search(query, TOP)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--graph", action="store_true")
    given = parser.parse_args()
    print("| Vectors | Index | Building, s | Found | ms | Exact, ms | NumPy, ms | Speed |\n" + "|---" * 8 + "|")
    for name in ("two-tower", "sasrec"):
        measure(name, *grown(given.folder, name), given.graph)
    noise = RANDOM.standard_normal((ITEMS + TUNING + ASKED, 64), np.float32)
    measure("noise", noise[:ITEMS], noise[ITEMS:, None], given.graph)


if __name__ == "__main__":
    main()
