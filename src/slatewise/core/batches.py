"""Working through many requests in cache-sized batches, on every core."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from slatewise.core.arrays import Ints
from slatewise.core.progress import SILENT, Progress

Result = TypeVar("Result")

BATCH = 256


@cache
def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def openmp_threads() -> int:
    """On macOS torch, LightGBM and implicit each bring an OpenMP, and crash if more than one starts threads."""
    return 1 if sys.platform == "darwin" else cores()


def in_batches(
    work: Callable[[Ints], Result], count: int, progress: Progress = SILENT, title: str = "", size: int = BATCH
) -> list[Result]:
    """`work(rows)` for consecutive batches of `range(count)`. There is always at least one batch."""
    batches = [np.arange(start, min(start + size, count)) for start in range(0, max(count, 1), size)]
    first = work(batches[0])  # alone, so that indexes built on first use are built once
    if len(batches) == 1:
        return [first]
    pool = ThreadPoolExecutor(cores())
    try:
        with threadpool_limits(1, "blas"):
            pending = [pool.submit(work, rows) for rows in batches[1:]]
            return [first, *(future.result() for future in progress.track(pending, title))]
    finally:
        pool.shutdown(cancel_futures=True)
