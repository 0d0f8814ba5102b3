"""Helping compiled loops that read rows of a large table in no order, and so mostly wait for memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from slatewise.core.arrays import Array, compiled

LINE = 64  # bytes that the processor fetches at once


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), for_reading, keep_close, as_data])

    return types.void(types.intp), generate


@compiled
def fetch_ahead(table: Array, row: int) -> None:
    """Start bringing a row into the cache. It reads nothing, and cannot fail."""
    start, length = table.ctypes.data + row * table.strides[0], table.strides[0]
    for offset in range(0, length, LINE):
        _prefetch(start + offset)
    _prefetch(start + length - 1)
