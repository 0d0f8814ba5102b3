"""Training the channels that have a request tower. A list of events is read once, for a choice at every moment."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import (
    Arrays,
    Codes,
    Floats,
    Ints,
    Mask,
    count_within,
    found_in,
    lookup,
    nested,
    pair_keys,
    run_starts,
)
from slatewise.core.ragged import Sparse, lengths_of, owners_of, places_of
from slatewise.data.names import SCENE
from slatewise.features.past import Past
from slatewise.models.recall.catalogue import Catalogue, without_ids
from slatewise.models.recall.choices import Choices
from slatewise.models.recall.contrast import Compared, Contrast, Lists
from slatewise.nn.bags import summed
from slatewise.nn.behaviour.encoder import Tensors, picked
from slatewise.nn.export import export
from slatewise.nn.recall.losses import Frequencies
from slatewise.nn.recall.parts import Seen, Towers
from slatewise.nn.recall.scores import against
from slatewise.nn.trainer import Lookup, seeded
from slatewise.rank.history.recalled import padded
from slatewise.recall.learnt.bags import Lexicon, interleaved, of_requests
from slatewise.recall.learnt.sequences import Caser, Gru4Rec
from slatewise.recall.learnt.towers import Tower, TwoTower

SHORT = 20  # events in the mean history
STRANGERS = 0.5  # of the time, a user goes without their own row
PAGE = 10  # a user's latest impressions, among which those passed over are drawn
AXES = {"events": ("lists", "events"), "reach": ("lists",), "baskets": ("lists", "events"), "profile": ("lists",)}


def lists_of(chosen: Choices, part: Mask, length: int) -> Lists:
    """From each user's last choice backwards, in runs that see no more than `length` events between them."""
    rows = np.flatnonzero(part)
    owners, moments = chosen.events.owners[rows], chosen.moments[rows]
    last = moments[owners.searchsorted(owners, "right") - 1]
    runs = run_starts(owners, (last - moments) // length).cumsum()
    return Lists(np.append(np.flatnonzero(run_starts(runs, count_within(runs) // (2 * length))), len(rows)), rows)


class Requesting(Contrast):
    stage: Tower
    network: Towers

    def __init__(self, stage: Tower, past: Past, chosen: Choices) -> None:
        events, counts = chosen.events, chosen.counts(len(past.items))
        read = of_requests(past, events["user"], events["time"] + 1, lambda name: events[SCENE + name])
        regulars = np.flatnonzero(events.lengths > 1)[: None if stage.user_ids else 0].astype(np.int32)
        self.lexicon = lexicon = Lexicon.fit(stage.profile_fields(past), read, regulars)
        usual = 0.5 if len(events) < SHORT * np.count_nonzero(events.lengths) else 0.2
        sizes = len(lexicon.keys), len(lexicon.fields), usual if stage.dropout is None else stage.dropout
        self.catalogue = catalogue = Catalogue(stage, past, counts, *sizes)
        super().__init__(stage, chosen, counts, catalogue.network, catalogue.table)
        bags = interleaved(lexicon.apart(read)) if len(lexicon.keys) else Sparse.empty(0)
        self.profiles = bags._replace(indices=bags.indices + np.int32(catalogue.rows))
        self.baskets = np.append(run_starts(stage.baskets(past, events["time"])).cumsum(), -1)
        self.frequencies = Frequencies(len(past.items))
        self.passed = _passed_over(past, chosen, stage.passed_over, catalogue.known, self.random)

    def negatives(self, targets: Codes) -> tuple[Codes, Floats, Floats]:
        stage, (shared, of_chosen, of_shared) = self.stage, super().negatives(targets)
        if isinstance(stage, Gru4Rec) and stage.loss != "softmax":  # half are the batch's other choices
            shared[::2] = self.random.choice(targets, len(shared[::2]))
        if not isinstance(stage, TwoTower):
            return shared, of_chosen, of_shared
        self.frequencies.update(in_batch := np.unique(targets))
        shared, corrects = self.random.permutation(in_batch)[: stage.negatives], np.float32(stage.correction)
        of_shared = np.float32(np.log(len(in_batch) / len(shared))) - corrects * self.frequencies.log_chances(shared)
        return shared, -corrects * self.frequencies.log_chances(targets), of_shared

    def own_negatives(self, rows: Ints, targets: Codes) -> Codes:
        return self.passed[rows]

    def _profile(self, rows: Ints) -> tuple[Tensor, list[Lookup]]:
        """Of `[lists, moments]` choices."""
        fields, first = len(self.lexicon.fields), self.catalogue.rows
        if not len(self.lexicon.keys):
            return torch.zeros(()).expand(*rows.shape, fields, self.network.columns), []
        bags = self.profiles.rows((fields * rows[..., None] + np.arange(fields)).ravel())
        if self.network.training:
            bags = without_ids(bags, range(first, first + self.lexicon.ids), STRANGERS, self.random)
        sums, lookup = summed(self.table, bags)
        return sums.view(*rows.shape, fields, -1), [lookup]

    def asked(self, lists: Lists, items: Codes) -> tuple[Tensor, Tensor, Tensor, Ints, list[Lookup]]:
        """`[choices, interests, size]`; the distinct items' fields and vectors; and where `items` are among those."""
        chosen, stage, owners, count = self.chosen, self.stage, owners_of(lists.offsets), len(lists.rows)
        moments, lasts = chosen.moments[lists.rows], lists.rows[lists.offsets[1:] - 1]
        stops = chosen.moments[lasts]
        starts = np.maximum(stops - stage.length, chosen.firsts[lasts])
        reach = moments - starts[owners]
        if isinstance(stage, Caser) and self.network.training:  # an earlier window predicts it too
            reach = np.maximum(reach - self.random.integers(stage.ahead, size=count), reach.clip(max=1))
        grid, places = padded(lists.offsets[:-1], lists.offsets[1:])[0], padded(starts, stops)[0]
        distinct, found = np.unique(np.append(items, chosen.events.items[places]), return_inverse=True)
        fields, lookup = self.catalogue.fields(distinct)
        events, vectors = self.network.items(fields)
        history = picked(events, torch.from_numpy(found[len(items) :].reshape(places.shape)))
        profile, lookups = self._profile(lists.rows[grid])
        seen = Seen(
            history, torch.from_numpy(np.append(reach, 0)[grid]), torch.from_numpy(self.baskets[places]), profile
        )
        cells = torch.from_numpy(owners * grid.shape[1] + places_of(lists.offsets))
        asking = self.network.requests(seen).flatten(0, 1).index_select(0, cells)
        return asking, fields, vectors, found[: len(items)], [lookup, *lookups]

    def compared(self, lists: Lists, items: Codes, shared: int) -> Compared:
        (asking, _, vectors, scored, lookups), count = self.asked(lists, items), len(lists.rows)
        if asking.shape[1] > 1 and not self.network.training:
            scores = torch.stack([against(own, vectors, scored, shared) for own in asking.unbind(dim=1)]).amax(dim=0)
            return Compared(scores, [])
        if asking.shape[1] > 1:  # only the interest nearest to the chosen item learns from it
            nearest = (asking.detach() * vectors.detach()[scored[:count], None]).sum(dim=2).argmax(dim=1)
            asking = asking.flatten(0, 1).index_select(0, torch.arange(count) * asking.shape[1] + nearest)
        return Compared(against(asking.flatten(1), vectors, scored, shared), lookups)

    def stored(self) -> Arrays:
        learned, network = self.catalogue.stored(), self.network
        profile = torch.zeros(0, 1, len(self.lexicon.fields), network.columns)
        whole = torch.zeros(0, 1, dtype=torch.int64)
        like = Seen(torch.zeros(0, 0, learned["events"].shape[1]), whole, whole, profile)

        def requests(inputs: Tensors) -> Tensor:
            return network.requests(Seen(**inputs))

        learned["request graph"] = export(network, requests, like._asdict(), AXES)
        return (
            learned
            | {"profile table": self.table.weights[self.catalogue.rows :]}
            | nested("profile", self.lexicon._asdict())
        )


def _passed_over(past: Past, chosen: Choices, count: int, known: Mask, random: np.random.Generator) -> Codes:
    """`[events, count]`: items that the user was shown just before, and never chose."""
    events = chosen.events
    shown = past.history(events["user"], events["time"] + 1, "shown", PAGE if count else 0)
    if not len(shown):
        return np.zeros((len(events), 0), np.int32)
    lengths = lengths_of(shown.offsets)[:, None]
    places = shown.offsets[:-1, None] + (random.random((len(events), count)) * lengths).astype(np.int64)
    items = lookup(shown.items, np.where(lengths > 0, places, -1), -1)
    had = found_in(np.unique(pair_keys(events.owners, events.items)), pair_keys(events.owners[:, None], items)) >= 0
    return np.where(lookup(known, items, False) & ~had, items, events.items[:, None])


def towers(stage: Tower, past: Past, kind: Callable[..., Requesting] = Requesting) -> Arrays:
    chosen = Choices.of(stage, past)
    informed = (chosen.moments > chosen.firsts) | bool(stage.profile_fields(past))
    if not (chosen.learning & informed).any():
        return {}
    with seeded(stage.seed):
        trainer = kind(stage, past, chosen)
        if not trainer.catalogue.known.any():
            return {}
        trainer.learn(*(lists_of(chosen, part & informed, stage.length) for part in (chosen.learning, chosen.held)))
    return trainer.stored()
