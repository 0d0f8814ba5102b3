"""Time is a count of microseconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta
from time import time_ns

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

ALWAYS = -(2**62)  # before every event
NEVER = 2**62  # after every event

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def wall_time() -> int:
    return time_ns() // 1_000


def spoken(time: int) -> str:
    """A time as people read it."""
    return (EPOCH + timedelta(microseconds=int(time))).strftime("%Y-%m-%d %H:%M:%S")
