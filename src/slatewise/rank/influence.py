"""What moves a ranker: how its predictions change when features are swapped between rows. Any ranker will do."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from slatewise.core.arrays import Array, Ints
from slatewise.features.table import FeatureTable
from slatewise.rank.ranker import Ranker

THEMES = {  # the first that matches a feature's name
    r"recall:blend": "the blend of the channels",
    r"recall:(.+?) (?:score|rank|share of best)": r"the \1 channel",
    r"user x item:(?:due|gap|.*since)": "when the user last had the item",
    r"user x item:(?:in season|on trend)": "a habit of the user's that is in season",
    r"user x item:.*": "the user's own record with the item",
    r"user x item\.(.+):.*": r"the user's taste in \1",
    r"user x scene\.(.+):.*": r"the user's habits by \1",
    r"user:.*": "the user's activity",
    r"user\.(.+?)(?:\.\d)?": r"the user's \1",
    r"user": "who the user is",
    r"item:trend.*": "the item's trend",
    r"item:age": "the item's age",
    r"item:mean value": "the item's usual rating or amount",
    r"item:(?:count|share.*)": "the item's popularity",
    r"(?:.* x )?item:.*": "how others responded to the item",
    r"item\.(.+?)(?:\.\d|:.*)?": r"the item's \1",
    r"item": "which item it is",
    r"query.*": "the query",
    r"scene[.:](.+?)(?:\.\d|:.*)?": r"the \1",
}


def theme_of(feature: str) -> str:
    """What a feature is about, in plain words."""
    matches = (match.expand(theme) for name, theme in THEMES.items() if (match := re.fullmatch(name, feature, re.S)))
    return next(matches, feature)


def influences(ranker: Ranker, features: FeatureTable, rows: Ints, requests: Ints | None = None) -> dict[str, Array]:
    """By theme, `[candidates, labels]`: how far each logit falls when those features are taken from the given rows.

    The requests' own features are left alone unless `requests` says whose to take.
    """
    themes = defaultdict(list)
    for name in features.candidate if requests is None else features.columns:
        themes[theme_of(name)].append(name)
    logits, found = ranker.calibrated_logits(features), {}
    for theme, names in themes.items():
        request, candidate = (
            side | {name: side[name][taken] for name in names if name in side}
            for side, taken in ((features.request, requests), (features.candidate, rows))
        )
        found[theme] = logits - ranker.calibrated_logits(replace(features, request=request, candidate=candidate))
    return found


def reasons(ranker: Ranker, features: FeatureTable, swaps: int = 8) -> dict[str, Array]:
    """For one request: by theme, each candidate's value over what it would be with a rival's features."""
    random, copies = np.random.default_rng(0), FeatureTable.joined([features] * swaps)
    rivals = np.concatenate([random.permutation(len(features)) for _ in range(swaps)])
    logits = ranker.calibrated_logits(copies)

    def worth(own: Array) -> Array:
        return np.asarray(ranker.worth_in(copies, ranker.expected(own)).reshape(swaps, -1).mean(axis=0))

    return {theme: worth(logits) - worth(logits - fall) for theme, fall in influences(ranker, copies, rivals).items()}
