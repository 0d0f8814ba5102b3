"""Answers for whole tables: a feed for each user, or probabilities for each row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Array, Codes, Floats, Ints, run_starts
from slatewise.core.batches import in_batches
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError
from slatewise.core.progress import Progress
from slatewise.core.ragged import Sparse
from slatewise.core.requests import Requests
from slatewise.core.settings import DataSettings
from slatewise.data.attributes import describe
from slatewise.data.cells import as_text, mask_of
from slatewise.data.events import read_times
from slatewise.data.roles import missing, recognise
from slatewise.data.table import Column, Table
from slatewise.data.times import MISSING
from slatewise.data.vocabulary import ranks
from slatewise.features.computing import compute
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.funnel.arms import NO_ARM, Arms
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace


def _columns(table: Table, role: str, reading: DataSettings) -> list[str]:
    """The role's columns under the names they had in training, or else under the usual ones."""
    trained = [table.find(name) for name in reading.columns.get(role, ())]
    return [name for name in trained if name] if trained and all(trained) else recognise(table, role)


def ids(table: Table, role: str, reading: DataSettings) -> Column:
    if not (found := _columns(table, role, reading)):
        raise missing(table, role, f'Call it "{role}", or as it was called in training')
    return as_text(table.columns[found[0]])


def _scene(table: Table, past: Past, reading: DataSettings) -> dict[str, Any]:
    scene = {}
    for name, domain in past.scene.items():
        if column := table.find(name):
            values = describe(table, column, reading.time_format, domain.kind).values
            encoded = domain.encode_column(values)
            scene[name] = np.where(np.isnan(encoded) & mask_of(values.is_valid()), -1, encoded)
    return scene


def _queries(table: Table, reading: DataSettings) -> Array:
    if found := _columns(table, "query", reading):
        return np.array(as_text(table.columns[found[0]]).fill_null("").to_pylist(), object)
    return np.full(len(table), "", object)


def feeds(
    table: Table,
    k: int,
    query: str | None,
    main: Funnel,
    arms: Arms,
    past: Past,
    reading: DataSettings,
    progress: Progress,
) -> Any:
    """Columns user, item, rank and score: one feed for each distinct user, in their order in the table."""
    users = ids(table, "user", reading)
    names = users.drop_null().unique()
    first_rows = np.array(pc.index_in(names, users), np.int64)
    everyone = Requests(past.users.encode(users), np.full(len(table), past.now), _scene(table, past, reading))
    asking = np.array(names.to_pylist(), object)
    requests = replace(everyone.take(first_rows), queries=np.full(len(names), query or "", object), names=asking)
    dealt = np.array([arms.of(user) for user in asking], object)

    def answered(arm: str, members: Ints, batch: Ints) -> tuple[Ints, Codes, Ints, Floats]:
        rows, funnel = members[batch], arms.funnels.get(arm, main)
        context, trace = Context(past, replace(requests.take(rows), arm=arm), funnel.repeats, int(rows.sum())), Trace()
        shown = funnel.run(context, k, trace)
        unmatched[rows] = context.searching & ~trace.searched
        return rows[shown.owners], shown.items, shown.places + 1, shown.scores

    parts, unmatched = [], np.zeros(len(requests), np.bool_)
    for arm in arms.funnels or [NO_ARM]:
        members = np.flatnonzero(dealt == arm)
        parts += in_batches(partial(answered, arm, members), len(members), progress, f"Recommending {arm}".strip())
    if unmatched.any():
        cause = "Nothing matches the query" if main.searches else "No channel of this model searches"
        progress.note(f"{cause}, so {unmatched.sum():,} of {len(requests):,} users get their ordinary feed.")
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = columns[0].argsort(kind="stable")
    owners, items, places, scores = (column[order] for column in columns)
    catalogue = pa.array(past.items.names, pa.string())
    return pa.table({"user": names.take(owners), "item": catalogue.take(items), "rank": places, "score": scores})


def _as_requests(rows: Requests, items: Codes) -> tuple[Ints, Requests, Candidates]:
    """Rows that share a user, a time, a query and a scene are one request. Also gives the order they are put in."""
    scenes = (np.nan_to_num(values, nan=-np.inf) for values in rows.scene.values())
    keys: Sequence[Any] = [*scenes, ranks(pa.array(rows.queries, pa.string())), rows.times, rows.users]
    order = np.lexsort(keys)
    starts = np.flatnonzero(run_starts(*(key[order] for key in keys)))
    return order, rows.take(order[starts]), Candidates(*Sparse.of(np.append(starts, len(order)), items[order]))


def chances(table: Table, funnel: Funnel, past: Past, reading: DataSettings, progress: Progress) -> Any:
    """A column of probabilities for each label, in the order of the rows."""
    if (ranker := funnel.ranker) is None:
        raise InputError("This model had too little to validate on, so it has no probabilities. Train on a longer log.")
    times = np.full(len(table), MISSING)
    if past.timed and (columns := _columns(table, "time", reading)):
        times = read_times(table, columns, reading.time_format)
    times, scene = np.where(times == MISSING, past.now, times), _scene(table, past, reading)
    if ranker.plan.rows:
        for name in past.scene:
            table.require(name)
        order, nobody = np.arange(len(table)), np.full(len(table), -1, np.int32)
        requests, asked = Requests(nobody, times, scene), Candidates(*Sparse.of(np.arange(len(table) + 1), nobody))
    else:
        users, items = past.users.encode(ids(table, "user", reading)), past.items.encode(ids(table, "item", reading))
        queries = _queries(table, reading) if ranker.plan.queries else np.full(len(table), "", object)
        order, requests, asked = _as_requests(Requests(users, times, scene, queries=queries), items)

    def predicted(batch: Ints) -> Floats:
        context = Context(past, requests.take(batch), funnel.repeats)
        candidates, remote = funnel.described(context, asked.of_requests(batch), ranker.plan.impressions)
        return ranker.chances(compute(context, candidates, ranker.plan), remote)

    result = np.empty((len(order), len(ranker.value)), np.float32)
    result[order] = np.concatenate(in_batches(predicted, len(requests), progress, "Scoring", ranker.plan.batch))
    return pa.table(dict(zip(ranker.value, result.T, strict=True)))
