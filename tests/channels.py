"""Channels fitted briefly, on a log that has all that any of them needs."""

from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

import logs
import numpy as np

import slatewise as sw
from slatewise.core.dense import unit
from slatewise.core.registry import build, built_ins, find
from slatewise.models.recall.contrast import Contrast
from slatewise.recall.learnt.base import Learnt

LEARNT = [name for name, kind in built_ins("recall").items() if issubclass(kind, Learnt)]
FORMS = {"lstur, con": {"use": "lstur", "form": "con"}, "comirec, routing": {"use": "comirec", "extractor": "routing"}}


class ColourWords:
    """Stands in for the text side of a text-image model. A thing is of any colour."""

    def encode(self, texts):
        return unit(np.array([[text in (colour, "thing") for colour in logs.COLOURS] + [0] * 4 for text in texts]))


def full_past(events=None, items=None):
    past = logs.past_from(
        *(own() if given is None else given for given, own in ((events, logs.searches), (items, logs.full_catalogue)))
    )
    past.vectors["image_embedding"].queries = ColourWords()
    return past


def brief(name, **settings):
    spec = FORMS.get(name, {"use": name})
    small = {"width": 16, "sampled": 0, "epochs": 6, "negatives": 32}
    return build(
        sw.Source,
        {
            key: small[key]
            for key in small.keys() & find(sw.Source, spec["use"]).model_fields.keys()
            if spec["use"] in LEARNT
        }
        | spec
        | settings,
    )


class Taught(NamedTuple):
    channel: sw.Source
    trainer: Any = None
    lessons: Any = None


def teach(channel, past):
    with patch.object(Contrast, "learn", autospec=True, side_effect=Contrast.learn) as learn:
        return Taught(channel.fitted(past), *(learn.call_args.args[:2] if learn.called else ()))


@cache
def taught(name):
    return teach(brief(name), full_past())


@contextmanager
def without_exports():
    """A network's weights stand in for its graph, which would take seconds to make."""

    def weights(network, *_):
        return np.concatenate([own.detach().numpy().ravel() for own in network.parameters()])

    with ExitStack() as stack:
        for module in ("catalogue", "towers", "knowledge"):
            stack.enter_context(patch(f"slatewise.models.recall.{module}.export", weights))
        yield
