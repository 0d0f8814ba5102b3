"""The one path from requests and candidates to feature values, for training and for serving."""

from itertools import chain

import numpy as np

from slatewise.core.arrays import Arrays
from slatewise.core.candidates import Candidates
from slatewise.features.affinity import Tastes
from slatewise.features.context import Context
from slatewise.features.counts import Overall, popularity, query_shares, rates
from slatewise.features.descriptions import Features, distance, item_description, scene_description, user_description
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import FeatureTable


def compute(context: Context, candidates: Candidates, plan: FeaturePlan) -> FeatureTable:
    everyone = Overall.of(context, plan)
    tastes, absent = Tastes(context, plan, everyone), np.full(len(candidates), np.nan, np.float32)
    request = chain(user_description(context, plan), scene_description(context, plan), tastes.activity())
    candidate = chain(
        item_description(context, candidates, plan),
        distance(context, candidates, plan),
        popularity(context, candidates, plan),
        rates(context, candidates, plan, everyone),
        query_shares(context, candidates, plan),
        tastes.for_item(candidates),
        tastes.for_kind(candidates),
        ((f"recall:{name}", candidates.columns.get(name, absent)) for name in plan.recall),
    )
    with np.errstate(over="ignore"):  # a number beyond float32 becomes infinite, which rankers take as largest
        return FeatureTable(candidates.offsets, _typed(request), _typed(candidate))


def _typed(features: Features) -> Arrays:
    return {
        name: np.ascontiguousarray(values, np.int32 if values.dtype.kind == "i" else np.float32)
        for name, values in features
    }
