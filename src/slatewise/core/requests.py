"""Requests: the unit of every batch. Serving is a batch of one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from slatewise.core.arrays import Array, Arrays, Codes, Ints
from slatewise.core.ragged import Sparse


@dataclass(frozen=True)
class Requests:
    """Who asks, when, and in what scene. Each sees only what happened strictly before its time."""

    users: Codes
    times: Ints
    scene: Mapping[str, Array] = field(default_factory=dict)  # numbers or category codes; NaN if not given
    exclude: Sparse | None = None  # the items that each request must not be given
    query: str | None = None

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints) -> Self:
        scene: Arrays = {name: values[rows] for name, values in self.scene.items()}
        exclude = None if self.exclude is None else self.exclude.rows(rows)
        return replace(self, users=self.users[rows], times=self.times[rows], scene=scene, exclude=exclude)
