"""Items described like the user's items. It needs no events about them, so it finds new ones."""

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Floats, Ints, as_codes, found_in
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, grouped, offsets_of, owners_of
from slatewise.core.units import ALWAYS, NEVER
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.newcomers import newcomers
from slatewise.recall.personal import Personal
from slatewise.recall.spreading import spread

TOKENS = 30  # of a user's taste that are looked up
LONGEST = 1_000  # items kept for a token
NEWCOMER = 1.25  # the lead of an item that no other channel can know yet


def _describing(past: Past) -> list[str]:
    return [name for name, attribute in past.item_attributes.items() if not attribute.domain.numeric]


class SimilarContent(Personal):
    """The cosine of TF-IDF vectors over items' words, tags and categories."""

    name = "similar-content"
    needs = ("item attributes",)

    def lacks(self, past: Past) -> str | None:
        return None if _describing(past) else "an item table with text, tags or categories"

    def fit(self, past: Past) -> Arrays:
        sizes = []
        for name in _describing(past):
            domain = past.item_attributes[name].domain
            domain.members()
            sizes.append(len(domain.tokens))
        starts, items = offsets_of(np.array(sizes, np.int64)), past.catalogue()
        counts = np.bincount(_tokens(past, items, starts).indices, minlength=starts[-1])
        rarity = np.where(counts > 0, np.log((len(items) + 1) / np.maximum(counts, 1)), 0).astype(np.float32)
        vectors = _vectors(past, items, starts, rarity)
        # Among items described alike, the ones that people choose come first.
        chosen = past.tally("engaged", np.full(len(items), past.now), {"item": items})[:, 2]
        lead = 1 + (NEWCOMER - 1) * np.log1p(chosen) / (1 + np.log1p(chosen.max(initial=0)))
        holders = Candidates(*_by_token(vectors, items, lead, len(rarity))).best(LONGEST).sparse
        return {"starts": starts, "rarity": rarity, "fitted": np.array([past.now]), **holders.arrays("holders")}

    def recall(self, context: Context, k: int) -> Candidates:
        past, profile = context.past, self.profile(context, 30)
        starts, rarity = self.learned["starts"], self.learned["rarity"]
        times = context.requests.times[owners_of(profile.offsets)]
        vectors = _vectors(past, profile.indices, starts, rarity, times)
        entries = Sparse.of(profile.offsets, np.arange(len(times)), profile.values)
        taste = spread(entries, vectors, len(rarity), TOKENS)
        holders = Sparse.named("holders", self.learned)
        known = Candidates(*spread(taste, holders, len(past.items), k, context.excluded))
        items, debuts, holders = self._newcomers(past)
        if not len(items):
            return known
        # When a window is replayed, some newcomers are still to come for its earlier requests.
        early = np.count_nonzero(debuts >= context.requests.times.min(initial=NEVER))
        new = Candidates(*spread(taste, holders, len(past.items), k + int(early), context.excluded))
        new = new.where(past.on_offer(new.items, context.requests.times[new.owners]))
        known = known.where(found_in(items, known.items) < 0)
        return Candidates(*known.sparse.beside(new.sparse)).best(k)

    def _newcomers(self, past: Past) -> tuple[Codes, Ints, Sparse]:
        """The items that appeared or were described since fitting, their debuts, and their holders by token."""
        fitted = int(self.learned["fitted"][0])
        if ("newcomers", fitted) not in past.memos:
            items, appeared, described = newcomers(past, fitted, _describing(past))
            debuts, rarity = np.where(appeared, past.debuts[items], ALWAYS), self.learned["rarity"]
            vectors = _vectors(past, items, self.learned["starts"], rarity, described)
            holders = _by_token(vectors, items, np.where(appeared, NEWCOMER, 1), len(rarity))
            past.memos["newcomers", fitted] = items, debuts, holders
        found: tuple[Codes, Ints, Sparse] = past.memos["newcomers", fitted]
        return found


def _tokens(past: Past, items: Codes, starts: Ints, times: Ints | None = None) -> Sparse:
    """Each item's tokens, those of attribute `a` numbered from `starts[a]`. Ones new since fitting are left out."""
    tokens = Sparse.empty(len(items))
    for name, start, stop in zip(_describing(past), starts[:-1], starts[1:], strict=False):
        own = past.item_attributes[name].domain.members().rows(as_codes(past.item_values(name, items, times)))
        numbered = Candidates(own.offsets, own.indices + np.int32(start), own.values)
        tokens = numbered.where(numbered.items < stop).sparse.beside(tokens)
    return tokens


def _vectors(past: Past, items: Codes, starts: Ints, rarity: Floats, times: Ints | None = None) -> Sparse:
    tokens = _tokens(past, items, starts, times)
    weights, owners = rarity[tokens.indices], owners_of(tokens.offsets)
    lengths = np.sqrt(np.bincount(owners, weights**2, len(items))) + 1e-9
    return Sparse.of(tokens.offsets, tokens.indices, weights / lengths[owners])


def _by_token(vectors: Sparse, items: Codes, lead: Array, tokens: int) -> Sparse:
    order = vectors.indices.argsort(kind="stable")
    owners = owners_of(vectors.offsets)[order]
    return Sparse.of(grouped(vectors.indices, tokens), items[owners], vectors.values[order] * lead[owners])
