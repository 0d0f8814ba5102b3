"""Rankers that read what surrounded each event: its attributes then, its item's triangles, or its page."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays, as_codes, pair_keys
from slatewise.core.ragged import Sparse, lengths_of, offsets_of
from slatewise.data.names import plain
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import FeatureTable
from slatewise.models.behaviour import Foreseeing, SelfAttending
from slatewise.models.sequential import CATEGORY_COLUMN, Sequential, category_of, kinds_of
from slatewise.nn.behaviour import racp, tgin, trans2d
from slatewise.nn.behaviour.encoder import HistoryEncoder
from slatewise.nn.behaviour.triangles import triangles
from slatewise.nn.inputs import Shape
from slatewise.nn.node2vec import co_clicks
from slatewise.nn.preset import Layers
from slatewise.rank.encoding import Encoder
from slatewise.rank.history.events import Recent
from slatewise.rank.history.pages import Pages, query_categories
from slatewise.rank.history.reading import AnyReader, Recalling
from slatewise.rank.history.traits import asked_of
from slatewise.rank.history.triangles import Triangles

GRAPHS = 4  # that training examples are shared among, by their time


def _prices(past: Past) -> list[str]:
    """The item numbers called a price, with the log's own first, since that one changes."""
    named = [name for name in kinds_of(past, "number") if "price" in plain(name)]
    return sorted(named, key=lambda name: -len(past.item_attributes[name].changes.base))[:1]


class Trans2d(Sequential):
    """Attention over events and their attributes at once, each attribute as it was then."""

    name = "trans2d"
    paper = "Singer et al., 2022"
    needs = ("histories", "item attributes")

    heads: int = Field(2, ge=1, le=64)
    scores: list[trans2d.Score] = Field(
        list(trans2d.SCORES), min_length=1, description="Which of the three are added up."
    )

    def usual_traits(self, past: Past) -> list[str]:
        """Its cost is quadratic in their number, so there are few."""
        category = category_of(past, None, "category", "tags")
        return sorted(super().usual_traits(past), key=lambda name: name != category)[:2] + _prices(past)

    def lacks(self, past: Past, plan: FeaturePlan) -> str | None:
        bare = 'an item column such as "price" or "category". Add one to the events or the items'
        return super().lacks(past, plan) or (None if self.traits(past) else bare)

    def readers(self, features: FeatureTable, encoder: Encoder) -> Mapping[str, AnyReader]:
        actions = min(len(asked_of(features).past.actions), trans2d.MOST_ACTIONS)
        return {"recent": Recent(length=self.length, gaps=True, actions=actions)}

    def cells(self, traits: int) -> int:
        return 2_000_000 // (self.heads * (traits + 1) ** 2)

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return trans2d.Trans2d(shape, self.span, self.heads, self.scores, self.dropout)


class Tgin(Foreseeing, SelfAttending):
    """Attention to the triangles of co-clicked items around each event and around the candidate."""

    name = "tgin"
    paper = "Jiang et al., 2022"
    interests = 2

    length: int = Field(20, ge=1, le=1_000)
    orders: int = Field(2, ge=1, le=3, description="Triangles that hold the item; that touch a neighbour; one further.")
    triangles: int = Field(10, ge=1, le=30, description="For each item and order.")

    def _cutoffs(self, features: FeatureTable) -> list[int]:
        """A graph that held an example's own click would give its label away, so each is older than all it serves."""
        asked = asked_of(features)
        starts = np.quantile(asked.times, np.arange(GRAPHS) / GRAPHS, method="lower")
        return sorted({*starts.tolist(), asked.past.now})

    def readers(self, features: FeatureTable, encoder: Encoder) -> Mapping[str, AnyReader]:
        return {
            "recent": Recent(length=self.length),
            "graph": Triangles(length=self.length, since=self._cutoffs(features)[1:]),
        }

    def mined(self, features: FeatureTable, encoder: Recalling) -> Arrays:
        past, keys, corners = asked_of(features).past, [], []
        for number, before in enumerate(map(past.until, self._cutoffs(features))):
            found = triangles(
                co_clicks(before.engagements(), len(past.items)), _keywords(before), self.orders, self.triangles
            )
            items = np.flatnonzero((found[:, :, 0, 0] >= 0).any(axis=1))
            keys.append(pair_keys(np.full(len(items), number), items))
            corners.append(found[items])
        rows = encoder.coder.rows(past, np.arange(len(past.items), dtype=np.int32), np.full(len(past.items), past.now))
        return {
            "keys": np.concatenate(keys),
            "corners": np.concatenate([*corners, np.full_like(found[:1], -1)]),
            "rows": rows,
        }

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return tgin.Tgin(shape, self.span, self.orders, self.heads, self.length, self.auxiliary)


def _keywords(past: Past) -> Sparse:
    """Each item's categories, tags and words. An item with none is its own keyword."""
    items, first = np.arange(len(past.items), dtype=np.int32), len(past.items)
    words = Sparse.empty(len(items))
    for name in kinds_of(past, "category", "tags", "text"):
        domain = past.item_attributes[name].domain
        own = domain.members().rows(as_codes(past.item_values(name, items)))
        words, first = words.beside(Sparse.of(own.offsets, own.indices + first)), first + len(domain.tokens)
    bare = lengths_of(words.offsets) == 0
    return words.beside(Sparse.of(offsets_of(bare), items[bare]))


class Racp(Sequential):
    """The user's last pages in the category at hand, with what they passed over, read from the newest back."""

    name = "racp"
    paper = "Fan et al., 2022"
    needs = ("histories", "impressions", "item categories")

    length: int = Field(500, ge=1, le=5_000, description="Events, with impressions, that are searched for pages.")
    pages: int = Field(5, ge=1, le=50)
    page_size: int = Field(10, ge=1, le=100, description="The most items kept of a page: the first, and any clicked.")
    category: str | None = Field(None, description="The item column by which pages are filtered.")
    attention: Layers = (32, 16)
    unclicked: bool = Field(True, description="Read the items that were passed over too.")
    backtracking: bool = Field(True, description="Let each page change what is asked of the one before it.")

    def _category(self, past: Past) -> str | None:
        return category_of(past, self.category, "category")

    def traits(self, past: Past) -> list[str]:
        return list(dict.fromkeys([*super().traits(past), *filter(None, [self._category(past)])]))

    def lacks(self, past: Past, plan: FeaturePlan) -> str | None:
        if not (plan.rows or plan.impressions):
            return 'the items passed over: impressions in an "action" column, or a label column such as "click"'
        return super().lacks(past, plan) or (None if self._category(past) else CATEGORY_COLUMN)

    def readers(self, features: FeatureTable, encoder: Encoder) -> Mapping[str, AnyReader]:
        past, queries = asked_of(features).past, "query" in encoder.sides[0].categories
        pages = Pages(
            category=str(self._category(past)),
            price=next(iter(_prices(past)), None),
            unclicked=self.unclicked,
            queries=queries,
            length=self.length,
            pages=self.pages,
            size=self.page_size,
        )
        return {"pages": pages}

    def mined(self, features: FeatureTable, encoder: Recalling) -> Arrays:
        past = asked_of(features).past
        return {"categories": query_categories(past, str(self._category(past)))}

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return racp.Racp(shape, self.span, self.attention, Pages.numbers(shape.traits), self.backtracking)
