"""A model's funnels, and which one serves each user."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import accumulate
from typing import Self

from slatewise.funnel.runner import Funnel

BUCKETS = 10_000
NO_ARM, CANDIDATE = "", "candidate"


def bucket(experiment: str, user: str) -> int:
    """The same in every process and release, and unrelated from one experiment to the next."""
    return int.from_bytes(blake2b(f"{experiment}\0{user}".encode(), digest_size=8).digest()) % BUCKETS


def bucket_ends(shares: Iterable[float]) -> list[int]:
    """Arms take consecutive buckets, at least one each."""
    so_far = list(accumulate(shares))
    return [number + round((BUCKETS - len(so_far)) * (total / so_far[-1])) for number, total in enumerate(so_far, 1)]


@dataclass(frozen=True)
class Arms:
    """With no experiment there are none. The first is the control."""

    experiment: str = ""
    shares: Mapping[str, float] = field(default_factory=dict)
    funnels: Mapping[str, Funnel] = field(default_factory=dict)

    @classmethod
    def of_versions(cls, experiment: str, share: float, funnel: Funnel) -> Self:
        """For a trial. Each version has such arms, and answers only for its own."""
        shares = {"current": 1 - share, CANDIDATE: share}
        return cls(experiment, shares, dict.fromkeys(shares, funnel))

    def of(self, user: str | None) -> str:
        """A visitor with no id cannot be followed, and takes no part."""
        if user is None or not self.shares:
            return NO_ARM
        return list(self.shares)[bisect_right(bucket_ends(self.shares.values()), bucket(self.experiment, user))]
