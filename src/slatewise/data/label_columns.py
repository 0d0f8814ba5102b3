"""The columns that say what a row led to: yes or no, or an amount."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from slatewise.core.arrays import Doubles, Mask
from slatewise.core.errors import InputError
from slatewise.data import names
from slatewise.data.attributes import ABSURD, Described, sane
from slatewise.data.cells import as_numbers, as_outcomes, blank_cells, numbers_if_any
from slatewise.data.table import Table


@dataclass(frozen=True)
class LabelColumns:
    flags: dict[str, Mask]
    amounts: dict[str, Described]

    @classmethod
    def read(cls, table: Table, labels: list[str], notes: list[str]) -> Self:
        flags, amounts = {}, {}
        for label in labels:
            if names.meaning(label) == names.Meaning.SHOWN:
                raise InputError(f'The label "{label}" reads as "was shown". Rename the column for what happened.')
            if names.is_measure(label):
                amounts[label] = sane(as_numbers(table, label), ABSURD)
                continue
            flags[label], counts = as_outcomes(table, label), numbers_if_any(table, label)
            if not isinstance(counts, int) and (counts > 1).any():
                notes.append(f"{label} holds counts, and is read as whether it is above 0")
        return cls(flags, amounts)

    @property
    def sizes(self) -> dict[str, Doubles]:
        return {label: np.array(own.values.fill_null(0)) for label, own in self.amounts.items()}

    @property
    def happened(self) -> dict[str, Mask]:
        return self.flags | {label: own > 0 for label, own in self.sizes.items()}

    @property
    def high(self) -> dict[str, Mask]:
        """What stands together in a file that is sorted by a label."""
        return self.flags | {label: own > np.median(own) for label, own in self.sizes.items()}


def unlabelled(table: Table, labels: list[str]) -> Mask:
    """A blank is a no, unless the table writes its noes out and the row has no label at all."""
    blanks = {label: blank_cells(table.columns[label]) for label in labels}
    flags = (label for label in labels if not names.is_measure(label))
    written = any(not (as_outcomes(table, label) | blanks[label]).all() for label in flags)
    return np.asarray(np.logical_and.reduce([*blanks.values()]) & written)
