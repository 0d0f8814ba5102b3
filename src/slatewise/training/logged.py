"""The log's impressions with their outcomes, as far as those were known at a cut-off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from slatewise.core.arrays import Floats, Ints
from slatewise.core.settings import Noise
from slatewise.core.units import ALWAYS, DAY
from slatewise.features.labels import Outcomes, impressions
from slatewise.features.past import Past
from slatewise.features.responses import SLOTS
from slatewise.features.windows import Window
from slatewise.training.noise import noise_in

WAITED_FOR = 0.95  # of a label's actions come within its usual wait


def usual_waits(past: Past, window: Window, labels: list[str], most: int) -> dict[str, float]:
    """In days, for the labels that come later than their impressions."""
    columns = impressions(past, window, labels, ("delay",), dict.fromkeys(labels, most)).items.columns
    delays = {label: columns[f"{label} delay"][columns[label] > 0] for label in labels}
    waits = {label: min(np.quantile(own, WAITED_FOR), most) for label, own in delays.items() if len(own)}
    return {label: float(f"{wait / DAY:.2g}") for label, wait in waits.items() if wait > 0}


@dataclass(frozen=True)
class Logged:
    pages: Outcomes  # in time order
    labels: Sequence[str]
    waits: Ints  # for each label
    cutoff: int
    removed: dict[str, int]  # impressions, by kind of noise

    @classmethod
    def of(cls, past: Past, cutoff: int, labels: list[str], days: Mapping[str, float], noise: Noise | None) -> Self:
        waits = {label: round(days.get(label, 0) * DAY) for label in labels}
        pages = impressions(past, Window(ALWAYS, cutoff), labels, ("delay", "slot", "weight"), waits)
        keep, removed = np.ones(len(pages.items), np.bool_), {}
        for kind, marks in (noise_in(pages, labels, noise, past.timed) if noise else {}).items():
            removed[kind], keep = int((keep & marks).sum()), keep & ~marks
        pages = Outcomes(pages.requests, pages.items.where(keep))
        return cls(
            pages.take(np.flatnonzero(pages.items.lengths)), labels, np.array([*waits.values()]), cutoff, removed
        )

    def between(self, window: Window) -> Outcomes:
        return self.pages.take(np.arange(*self.pages.requests.times.searchsorted(window)))

    def answers(self, pages: Outcomes) -> tuple[Floats, Floats, Ints]:
        """Labels, weights and slots, as `Examples` holds them.

        An impression that is younger than a label's wait teaches nothing about that label. To count it as a
        negative would lower the rate, and to count only its early positives would raise it.
        """
        items = pages.items
        known = pages.requests.times[items.owners, None] + self.waits < self.cutoff
        given = np.nan_to_num(items.columns.get("weight", np.ones(len(items), np.float32)), nan=1)
        slots = np.nan_to_num(items.columns["slot"].clip(0, SLOTS - 1) + 1).astype(np.int64)
        return np.stack([items.columns[label] for label in self.labels], axis=1) * known, given[:, None] * known, slots
