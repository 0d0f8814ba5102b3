"""Requests: the unit of every batch. Serving is a batch of one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from slatewise.core.arrays import Array, Codes, Ints
from slatewise.core.ragged import Sparse


@dataclass(frozen=True)
class Requests:
    """Who asks, when, and in what scene. Each sees only what happened strictly before its time."""

    users: Codes
    times: Ints
    scene: Mapping[str, Array] = field(default_factory=dict)  # numbers or category codes; NaN if not given
    exclude: Sparse | None = None  # the items that each request must not be given
    remembered: Ints | None = None  # how many of each user's latest events make their history; all by default
    queries: Array | None = None  # text, with "" for none
    earlier: Sparse | None = None  # the items on the pages before this one, in order
    names: Array | None = None  # the users' ids, which even unknown users have; "" for none
    given: Sparse | None = None  # the caller's own candidates, in place of what the channels find
    arm: str = ""  # of the experiment, for the whole batch
    served: bool = False  # whether the pages will be shown and logged, rather than measured or listed

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints) -> "Requests":
        def some(values: Any) -> Any:
            return None if values is None else values.rows(rows) if isinstance(values, Sparse) else values[rows]

        lists = "exclude", "remembered", "queries", "earlier", "names", "given"
        optional = {name: some(getattr(self, name)) for name in lists}
        scene = {name: values[rows] for name, values in self.scene.items()}
        return replace(self, users=self.users[rows], times=self.times[rows], scene=scene, **optional)
