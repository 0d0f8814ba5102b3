"""All that one network reads of histories, as it is stored with the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import Field

from slatewise.core.arrays import Codes
from slatewise.core.settings import Section
from slatewise.features.past import Past
from slatewise.features.table import FeatureTable
from slatewise.rank.encoding import Encoded, Encoder
from slatewise.rank.history.events import Matching, Recent
from slatewise.rank.history.memory import Memory
from slatewise.rank.history.pages import Pages
from slatewise.rank.history.pictures import Pictures
from slatewise.rank.history.recalled import GRID, Recalled
from slatewise.rank.history.traits import Coder, Traits, asked_of
from slatewise.rank.history.triangles import Triangles

AnyReader = Annotated[Recent | Matching | Memory | Triangles | Pages | Pictures, Field(discriminator="kind")]


class Reading(Section):
    traits: Traits
    readers: dict[str, AnyReader]
    cells: int  # pairs of a candidate and an event that are worked on at once

    @property
    def axes(self) -> dict[str, tuple[str, ...]]:
        named = self.readers.items()
        return GRID | {f"{name}_{part}": axes for name, reader in named for part, axes in reader.axes.items()}


@dataclass(frozen=True)
class Recalling(Encoder):
    """An encoder that also reads histories."""

    reading: Reading

    @cached_property
    def coder(self) -> Coder:
        return Coder(self.reading.traits, self)

    def encode(self, features: FeatureTable) -> Encoded:
        asked, offsets, reading = asked_of(features), features.offsets, self.reading
        reads = {name: reader.read(asked, offsets, self.coder) for name, reader in reading.readers.items()}
        encoded = super().encode(reading.traits.leading(features))
        return encoded._replace(history=Recalled.of(reads, offsets, reading.cells))

    def follow(self, past: Past, users: Codes) -> None:
        for reader in self.reading.readers.values():
            reader.follow(past, users, self.coder)
