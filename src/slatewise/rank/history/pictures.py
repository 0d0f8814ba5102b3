"""DICM's reader: the images of a user's latest items and of the candidates, each distinct one once."""

from typing import ClassVar, Literal

import numpy as np

from slatewise.core.arrays import Arrays, Ints
from slatewise.core.ragged import owners_of
from slatewise.features.table import Asked
from slatewise.features.trails import Trails
from slatewise.features.vectors import centred
from slatewise.rank.history.reader import Reader
from slatewise.rank.history.recalled import Batch, Read, padded
from slatewise.rank.history.traits import Coder


class Pictures(Reader):
    """It reads one learnt array, the `centre` of the vectors."""

    axes: ClassVar = {"vectors": ("images",), "of_events": ("requests", "events"), "of_candidates": ("candidates",)}

    kind: Literal["pictures"] = "pictures"
    column: str
    length: int

    def read(self, asked: Asked, offsets: Ints, coder: Coder) -> Read:
        past, pictures = asked.past, asked.past.vectors[self.column]
        events, starts, stops = Trails.of(past, asked.users, asked.times, self.length)
        clicked = np.append(pictures.codes(past, events.items, events["time"] + 1), -1)
        offered = pictures.codes(past, asked.items, asked.times[owners_of(offsets)])

        def arrays(batch: Batch) -> Arrays:
            places = padded(starts[batch.requests], stops[batch.requests])[0]
            distinct, found = np.unique(np.append(clicked[places], offered[batch.rows]), return_inverse=True)
            return {
                "vectors": centred(pictures.of(past, distinct), coder.learned["history/centre"]),
                "of_events": found[: places.size].reshape(places.shape),
                "of_candidates": found[places.size :],
            }

        return Read(arrays, stops - starts)
