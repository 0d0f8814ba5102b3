"""Array types, and the decorator for loops that arrays cannot express."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
Ints = NDArray[np.int64]  # offsets, positions and times
Codes = NDArray[np.int32]  # users, items and categories; -1 is unknown
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a loop, cached on disk and free of the GIL. Sums may be reordered; NaN keeps its meaning."""
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return cast(Function, njit(**options)(function))


def nested(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """The arrays under a folder-like prefix, so that several sets can share one dictionary."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """The inverse of `nested`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def lookup(values: Array, codes: Array, missing: float) -> Array:
    """`values[codes]`, with `missing` for a code that is unknown or newer than the values."""
    if not len(values):
        return np.full(codes.shape, missing, values.dtype)
    return np.where((codes >= 0) & (codes < len(values)), values.take(codes, mode="clip"), missing)


def as_codes(values: Array) -> Codes:
    """Category codes held as floats, with NaN for none, as integers."""
    return np.fmax(values, -1).astype(np.int32)


def run_starts(*columns: Array) -> Mask:
    """Marks each row that differs from the one before it in any column."""
    starts = np.zeros(len(columns[0]), np.bool_)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def sorted_order(columns: Sequence[Array], leading: int) -> Ints:
    """`np.lexsort(columns)`, faster where the last `leading` columns leave few rows tied."""
    order = np.lexsort(columns[-leading:])
    starts = run_starts(*(column[order] for column in columns[-leading:]))
    differing = ~starts & run_starts(*(column[order] for column in columns))
    runs = starts.cumsum()
    tied = np.flatnonzero(np.isin(runs, runs[differing]))
    order[tied] = order[tied][np.lexsort([*(column[order[tied]] for column in columns[:-leading]), runs[tied]])]
    return order


def group_numbers(columns: Sequence[Array]) -> Ints:
    """A number from 0 for each distinct combination, rising with the last column first."""
    order = np.lexsort(columns)
    groups = np.empty(len(order), np.int64)
    groups[order] = run_starts(*(column[order] for column in columns)).cumsum() - 1
    return groups


def count_within(groups: Array) -> Ints:
    """How many earlier rows share each row's group."""
    order = groups.argsort(kind="stable")
    counts = np.empty(len(groups), np.int64)
    counts[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return counts


def pair_keys(first: Array, second: Array) -> Ints:
    """One sortable integer for each pair of codes."""
    return np.asarray((first.astype(np.int64) << 32) + second)


def found_in(keys: Array, wanted: Array) -> Ints:
    """Where each wanted value stands among sorted keys, or -1."""
    places = keys.searchsorted(wanted)
    return np.where((places < len(keys)) & (lookup(keys, places, 0) == wanted), places, -1)
