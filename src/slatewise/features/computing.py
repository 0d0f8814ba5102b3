"""The one path from requests and candidates to feature values, for training and for serving."""

from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Literal

import numpy as np

from slatewise.core.arrays import Arrays
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.features import counts, descriptions
from slatewise.features.affinity import Tastes, favourites
from slatewise.features.context import Context
from slatewise.features.descriptions import Features
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Asked, FeatureTable
from slatewise.features.visits import Visits

FAVOURITES = "favourites"  # a group for pre-rankers that cannot afford affinities; a ranker has those instead

Group = Literal[
    "user",
    "scene",
    "activity",
    "id",
    "attributes",
    "distance",
    "popularity",
    "rates",
    "query",
    "repeats",
    "affinity",
    "recall",
]
Groups = dict[str, Callable[[], Features]]


def _groups(context: Context, candidates: Candidates, plan: FeaturePlan) -> tuple[Groups, Groups]:
    """The request's features and the candidate's, in groups that do no work until they are called."""
    if plan.rows:
        return {}, {"row": lambda: descriptions.row_description(context, candidates, plan)}
    everyone = cache(lambda: counts.Overall.of(context, plan))
    tastes = cache(lambda: Tastes(context, plan, everyone()))
    kinds = cache(lambda: counts.kinds_of(context, candidates, plan))
    crowd, visits = cache(lambda: counts.Crowd.of(context, candidates)), cache(lambda: Visits(tastes()))
    absent = np.full(len(candidates), np.nan, np.float32)
    return {
        "user": lambda: descriptions.user_description(context, plan),
        "scene": lambda: descriptions.scene_description(context, plan),
        "activity": lambda: chain(tastes().activity(), visits().activity() if plan.visits else ()),
        FAVOURITES: lambda: favourites(context, plan),
    }, {
        "id": lambda: iter([("item", candidates.items)]),
        "attributes": lambda: descriptions.item_description(context, candidates, plan),
        "distance": lambda: descriptions.distances(context, candidates, plan),
        "popularity": lambda: counts.popularity(context, candidates, plan, crowd()),
        "rates": lambda: counts.rates(context, candidates, plan, everyone(), kinds),
        "query": lambda: counts.query_shares(context, candidates, plan, kinds),
        "repeats": lambda: chain(
            tastes().for_item(candidates),
            visits().for_item(candidates, crowd()) if plan.visits and plan.repeats else (),
        ),
        "affinity": lambda: tastes().for_kind(candidates),
        "recall": lambda: ((f"recall:{name}", candidates.columns.get(name, absent)) for name in plan.recall),
    }


def recomputed(context: Context, candidates: Candidates, plan: FeaturePlan) -> FeatureTable:
    """The ranker's own features for these of its candidates, if it worked out all that are wanted."""
    if (known := context.features) and known.asked:
        rows = candidates.positions_in(Sparse.of(known.offsets, known.asked.items))
        if (rows >= 0).all():
            return FeatureTable(
                candidates.offsets, known.request, {name: own[rows] for name, own in known.candidate.items()}
            )
    return compute(context, candidates, plan)


def compute(context: Context, candidates: Candidates, plan: FeaturePlan) -> FeatureTable:
    names: dict[str, list[str]] = {}

    def typed(groups: Groups) -> Arrays:
        columns = {}
        for group in (group for group in groups if (group != FAVOURITES if plan.only is None else group in plan.only)):
            for name, values in groups[group]():
                columns[name] = np.ascontiguousarray(values, np.int32 if values.dtype.kind == "i" else np.float32)
                names.setdefault(group, []).append(name)
        return columns

    with np.errstate(over="ignore"):  # a number beyond float32 becomes infinite, which rankers take as largest
        request, candidate = map(typed, _groups(context, candidates, plan))
    asked = Asked(context.past, context.requests.users, context.requests.times, context.query_codes, candidates.items)
    return FeatureTable(candidates.offsets, request, candidate, names, asked)
