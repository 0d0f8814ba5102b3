"""A layout for this user and this query."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from slatewise.core.arrays import Array, Codes, Floats, Ints, Mask, as_codes, compiled, found_in, lookup, within
from slatewise.core.candidates import Candidates
from slatewise.core.dense import forward, relu
from slatewise.data.names import SCENE
from slatewise.features.content_types import type_count, types_of
from slatewise.features.context import Context
from slatewise.features.history import Histories
from slatewise.features.pages import NO_TYPE, mixed_pages
from slatewise.features.past import Past
from slatewise.features.text import terms
from slatewise.page.layout import Layout, Preferences

LEAST_CLICKS = 200
BROWSED = 20  # of a user's latest events, among which their favourite product is found
EMPHASIS = 3  # of the few inputs about types, so that the many about topics do not drown them
DOUBT = 2  # the mean of a user's vectors is shrunk as if by this many more that are zero


@compiled
def _add_rows(totals: Floats, owners: Ints, table: Floats, rows: Codes) -> None:
    for entry in range(len(rows)):
        if 0 <= rows[entry] < len(table):
            for column in range(table.shape[1]):
                totals[owners[entry], column] += table[rows[entry], column]


@compiled
def _favourites(offsets: Ints, items: Codes, dwells: Floats, eligible: Mask) -> Ints:
    """Each user's latest event on the item they viewed most and longest, or -1. A long view counts up to double."""
    found = np.full(len(offsets) - 1, -1)
    for user in range(len(found)):
        events = offsets[user] + np.flatnonzero(eligible[offsets[user] : offsets[user + 1]])[-BROWSED:]
        if len(events):
            weights, best = 1 + dwells[events] / (dwells[events] + dwells[events].mean() + 1e-9), 0.0
            for event in events:
                total = weights[items[events] == items[event]].sum()
                if total >= best:
                    found[user], best = event, total
    return found


class Pmdnn(Layout):
    """Predicts the type that will be clicked from the user, the query and the previous slot's type."""

    name = "pmdnn"
    needs = ("content types", "mixed pages")
    paper = "Gao et al., 2018"
    teacher = "slatewise.models.page:pmdnn"

    width: int = Field(128, ge=2, le=1_024, description="Of the node2vec vectors.")
    hidden: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (128, 64, 32)
    history: int = Field(100, ge=1, description="Each user's latest signs of interest that are read.")
    p: float = Field(1, ge=0.01, le=100, description="node2vec's return parameter.")
    q: float = Field(1, ge=0.01, le=100, description="Its in-out parameter.")
    epochs: int = Field(20, ge=1, description="The most; validation decides.")
    learning_rate: float = Field(0.001, gt=0)
    temperature: float = Field(0.5, ge=0, description="0 takes the likeliest type; 1 draws from the softmax.")
    previous: bool = Field(True, description="Whether a slot knows the type of the one before.")
    cross_domain: bool = Field(True, description="Whether product browsing is used.")
    habits: bool = Field(True, description="Whether a user's clicks by type are an input; not so in the paper.")

    def lacks(self, past: Past) -> str | None:
        if lack := super().lacks(past):
            return lack
        few = np.count_nonzero(mixed_pages(past).clicked) < LEAST_CLICKS
        return f"impressions with a slot column, and {LEAST_CLICKS} clicks on pages that mix types" if few else None

    def elsewhere(self, past: Past, events: Histories) -> Mask:
        """Which events were in a scene that never mixed types, such as a search of products alone."""
        found = np.zeros(len(events), np.bool_)
        for number, apart in within("apart", self.learned).items():
            found |= lookup(apart, as_codes(events[SCENE + list(past.scene)[int(number)]]), False)
        return found

    def inputs(self, context: Context) -> tuple[Floats, Codes]:
        """Each request's user and query vectors side by side, and the type that its first slot follows.

        A user is the mean of their own node and those of their latest items, so a newcomer has a vector too.
        """
        past, requests, learned = context.past, context.requests, self.learned
        latest = past.history(requests.users, requests.times, "engaged", self.history)
        elsewhere, types = self.elsewhere(past, latest), types_of(past, latest.items, latest["time"] + 1)
        usable, kinds = ~elsewhere | self.cross_domain, len(learned["type rows"])
        users, everyone = np.zeros((len(context), self.width), np.float32), np.arange(len(context))
        _add_rows(users, everyone, learned["nodes"], lookup(learned["user rows"], requests.users, -1))
        rows = lookup(learned["item rows"], latest.items, -1)
        rows = np.where(rows >= 0, rows, lookup(learned["type rows"], types, -1))
        _add_rows(users, latest.owners[usable], learned["nodes"], rows[usable])
        users /= (DOUBT + latest.totals(usable))[:, None]

        # The graph is mostly about topics, and says little of who prefers which type.
        chosen = Candidates(*latest.sparse).last_of_each & ~elsewhere & (types < kinds) & self.habits
        cells = latest.owners[chosen] * kinds + types[chosen]
        habits = np.log(np.bincount(cells, minlength=len(context) * kinds).reshape(-1, kinds) + DOUBT)
        habits = EMPHASIS * (habits - habits.mean(axis=1, keepdims=True))

        opening = np.full(len(context), kinds, np.int32)  # a token for "nothing"
        if self.cross_domain:
            dwells = np.fmax(latest["value"], 0).astype(np.float32)
            favourites = _favourites(latest.offsets, latest.items, dwells, lookup(learned["browsed"], types, False))
            related = lookup(learned["related"], latest.items, -1)
            found = lookup(np.where(related >= 0, related, types), favourites, -1)
            opening = np.where(found >= 0, found, opening).astype(np.int32)
        return np.concatenate([users, habits, self._queries(context)], axis=1, dtype=np.float32), opening

    def _queries(self, context: Context) -> Floats:
        """A query that is no node of the graph is the mean of its words, each the mean of the queries that hold it."""
        learned, vectors = self.learned, np.zeros((len(context), self.width), np.float32)
        rows = lookup(learned["query rows"], context.query_codes, -1)
        _add_rows(vectors, np.arange(len(context)), learned["nodes"], rows)
        for request in np.flatnonzero((rows < 0) & context.searching):
            known = found_in(learned["word keys"], terms(context.queries[request]))
            vectors[request] = learned["words"][known[known >= 0]].sum(axis=0) / max(len(known), 1)
        return vectors

    def joined(self, vectors: Floats, previous: Array, opening: Array) -> Floats:
        """The network's input. A first slot's `previous` is NO_TYPE, and it has the opening type instead.

        The two have their own weights: what was shown a slot ago bores, where what was browsed attracts.
        """
        kinds = np.arange(len(self.learned["type rows"]) + 1)
        follows = (previous[:, None] == kinds) & self.previous
        opens = (opening[:, None] == kinds) & (previous == NO_TYPE)[:, None]
        return np.concatenate([vectors, EMPHASIS * follows, EMPHASIS * opens], axis=1, dtype=np.float32)

    def prefer(self, context: Context, slots: int) -> Preferences:
        (vectors, opening), known = self.inputs(context), len(self.learned["type rows"])
        previous = np.tile(np.arange(NO_TYPE, known), len(context))
        inputs = self.joined(vectors.repeat(known + 1, axis=0), previous, opening.repeat(known + 1))
        logits = forward(within("layers", self.learned), inputs, relu).reshape(len(context), known + 1, known)
        # A type that was never displayed is taken to be as little wanted as any that was, and so gets a hearing.
        displayed = np.flatnonzero(self.learned["displayed"])
        values = logits[..., displayed].min(axis=2, keepdims=True, initial=0).repeat(type_count(context.past), axis=2)
        values[..., displayed] = logits[..., displayed]
        return Preferences(values[:, None, :, None], self.temperature, steady=True)
