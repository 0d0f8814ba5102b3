"""Random numbers that depend only on the seed, the moment, their purpose and the user.

Two funnels that play one world therefore meet the same visitors with the same luck, and switching one effect
off disturbs no other draw.
"""

from hashlib import blake2b

import numpy as np

from slatewise.core.arrays import Array, Doubles, Ints

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mixed(bits: Array) -> Array:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


class Dice:
    def __init__(self, moment: tuple[int, ...], users: Ints) -> None:
        self.moment, self.users = moment, users

    def uniform(self, purpose: str, *shape: int) -> Doubles:
        """`[users, *shape]`, strictly between 0 and 1."""
        key = np.frombuffer(blake2b(f"{self.moment}{purpose}".encode(), digest_size=8).digest(), "<u8")
        streams = _mixed(key + self.users.astype(np.uint64) * _GOLDEN)
        bits = _mixed(streams[:, None] + np.arange(np.prod(shape, dtype=int), dtype=np.uint64) * _GOLDEN)
        return np.asarray(((bits >> np.uint64(12)) + 0.5) / 2**52).reshape(len(self.users), *shape)

    def below(self, purpose: str, stop: int | Ints, *shape: int) -> Ints:
        return (self.uniform(purpose, *shape) * stop).astype(np.int64)

    def among(self, purpose: str, shares: tuple[float, ...], *shape: int) -> Ints:
        return np.asarray(np.cumsum(shares)[:-1].searchsorted(self.uniform(purpose, *shape)))

    def gumbel(self, purpose: str, *shape: int) -> Doubles:
        return -np.log(-np.log(self.uniform(purpose, *shape)))
