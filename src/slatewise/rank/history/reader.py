"""What every reader of histories has in common."""

from abc import abstractmethod
from typing import ClassVar

from slatewise.core.arrays import Codes, Ints
from slatewise.core.settings import Section
from slatewise.features.past import Past
from slatewise.features.table import Asked
from slatewise.rank.history.recalled import Read
from slatewise.rank.history.traits import Coder


class Reader(Section):
    axes: ClassVar[dict[str, tuple[str, ...]]]  # for each array that it can make, the leading axes whose sizes vary

    @abstractmethod
    def read(self, asked: Asked, offsets: Ints, coder: Coder) -> Read: ...

    def follow(self, past: Past, users: Codes, coder: Coder) -> None:
        """Take in the events that have just arrived for these users, the latest first."""
