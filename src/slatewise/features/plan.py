"""Which features a model uses. It is fixed at training, so attributes that arrive later change nothing."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from slatewise.core.batches import BATCH
from slatewise.core.settings import Section
from slatewise.data import names
from slatewise.features.domain import Domain
from slatewise.features.past import Past

MOST_CROSSED = 6  # attributes of each kind that get counts and affinities, which cost memory and time


class FeaturePlan(Section):
    impressions: bool  # examples are real requests, so rates and the hour of day mean something
    recall: list[str]  # the columns that recall leaves on a candidate
    actions: list[str]  # each is counted on its own
    valued: bool
    history: int  # how many of a user's latest events are read
    item_attributes: list[str]
    user_attributes: list[str]
    scene: list[str]
    groups: list[str]  # item attributes to count by, and to measure a user's affinity for
    amounts: list[str]  # numeric item attributes to compare with what the user usually picks
    settings: list[str]  # scene categories to count by
    queries: bool = False
    measures: Sequence[str] = ()  # labels that are amounts, whose means are features
    rows: bool = False  # there are no users or items, and each row's own columns are all its features
    visits: bool = False  # whether histories are cut into visits
    repeats: bool = False  # whether candidates may be items that the user had on those
    only: list[str] | None = None  # the groups of features to work out; all by default

    @property
    def batch(self) -> int:
        """Requests to work out at once. A lone row has one candidate and no history, and so is far lighter."""
        return 32 * BATCH if self.rows else BATCH

    def with_only(self, groups: Iterable[str]) -> Self:
        return self.model_copy(update={"only": list(groups)})

    @classmethod
    def of(
        cls,
        past: Past,
        labels: list[str],
        impressions: bool,
        recall: list[str],
        rows: bool = False,
        repeats: bool = False,
    ) -> Self:
        items = {name: attribute.domain for name, attribute in past.item_attributes.items() if name != "hidden"}
        items = {name: domain for name, domain in items.items() if names.describes(name)}
        acted = [name for name in past.actions.names if names.meaning(name) in names.ACTS]
        measures = [label for label in labels if names.is_measure(label)]
        labels = [label for label in labels if label not in measures]

        def first(domains: dict[str, Domain], *kinds: str) -> list[str]:
            return [name for name, domain in domains.items() if domain.kind in kinds][:MOST_CROSSED]

        return cls(
            impressions=impressions,
            recall=recall,
            actions=labels if impressions else acted[:MOST_CROSSED] if len(acted) > 1 else [],
            valued=bool(past.signal("valued", past.events.base).any()),
            history=300 if impressions else 2_000,
            item_attributes=list(items),
            user_attributes=list(past.user_attributes),
            scene=[name for name in past.scene if not np.isnan(past.events.base[names.SCENE + name]).all()],
            groups=first(items, "category", "tags") + first(items, "text")[:1],
            amounts=first(items, "number"),
            settings=first(past.scene, "category") if impressions else [],
            queries=len(past.queries) > 0,
            measures=measures,
            rows=rows,
            visits=past.timed and not impressions,
            repeats=repeats,
        )
