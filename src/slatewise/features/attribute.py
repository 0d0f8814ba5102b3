"""One attribute of items or of users, at any moment."""

from dataclasses import dataclass

import numpy as np

from slatewise.core.arrays import Array, Codes, Doubles, Ints, lookup
from slatewise.core.units import ALWAYS
from slatewise.features.domain import Domain
from slatewise.features.log import Log, Segment
from slatewise.features.timeline import Timeline


def changes(entities: Array, times: Array, values: Array) -> dict[str, Array]:
    return {"entity": entities.astype(np.int32), "time": times.astype(np.int64), "value": values}


@dataclass(frozen=True)
class Attribute:
    domain: Domain
    initial: Doubles  # by entity
    changes: Log  # entity, time, value

    @classmethod
    def empty(cls, domain: Domain) -> "Attribute":
        return cls(domain, np.zeros(0), Log(Segment(changes(*np.zeros((3, 0))))))

    def at(self, entities: Codes, times: Ints) -> Doubles:
        """Each entity's encoded value, as last set strictly before its time."""
        values, set_at = lookup(self.initial, entities, np.nan), np.full(len(entities), ALWAYS)
        for segment in filter(len, self.changes.segments):
            line = segment.index(Timeline, "entity", _by_entity)
            line.overwrite(values, set_at, entities.astype(np.int64), times, segment["value"])
        return values


def _by_entity(segment: Segment) -> Timeline:
    return Timeline.of(segment["entity"], segment["time"], np.arange(len(segment)))
