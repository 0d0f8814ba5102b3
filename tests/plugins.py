"""Stages as a user would write them."""

import numpy as np
from torch import nn

import slatewise as sw
from slatewise.features.content_types import type_names
from slatewise.nn.blocks import Wide
from slatewise.nn.preset import Preset


class Cheapest(sw.Source):
    name = "cheapest"

    def fit(self, past):
        items = past.catalogue()
        return {"items": items, "prices": past.attribute(items, "price")}

    def recall(self, context, k):
        scored = dict(zip(self.learned["items"], -self.learned["prices"], strict=True))
        return sw.Candidates.from_lists([scored] * len(context))


class Affordable(sw.Filter):
    most: float = 100

    def keep(self, context, candidates):
        return context.past.attribute(candidates.items, "price") <= self.most


class ByPrice(sw.Scorer):
    def score(self, context, candidates):
        return {"score": context.attribute(candidates, "price")}


class Reversed(sw.Arranger):
    def arrange(self, context, candidates):
        return np.arange(len(candidates))[::-1]


class Broken(sw.Source, sw.Filter, sw.Scorer, sw.Arranger):
    def recall(self, *_):
        raise RuntimeError("down")

    keep = score = arrange = recall


class Gate(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.layer = nn.Linear(shape.width, shape.outputs)

    def forward(self, inputs):
        return self.layer(inputs.to_candidates(inputs.request_vectors.sum(1)) * inputs.candidate_vectors.sum(1))


class Gated(Preset):
    def blocks(self, shape):
        return [Wide(shape), Gate(shape)]


class VideosFirst(sw.Layout):
    def prefer(self, context, slots):
        videos = np.array(type_names(context.past)) == "video"
        return sw.Preferences(videos.reshape(1, 1, 1, 1, -1))
