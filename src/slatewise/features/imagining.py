"""A view of the past in which a user has just clicked some items. The real one is left as it is."""

from copy import copy
from dataclasses import replace

import numpy as np

from slatewise.core.arrays import Codes
from slatewise.data.names import Meaning, meaning, stem
from slatewise.features.context import Context
from slatewise.features.log import Log, Segment


def after_clicks(context: Context, items: Codes) -> Context:
    """For a context with one request. An unknown user gets a code that no one has."""
    past, requests, items = copy(context.past), context.requests, items[items >= 0]
    if not len(items):
        return context
    wanted = [name for name in past.actions.names if meaning(name) == Meaning.WANTED]
    action = past.actions.code(min(wanted, key=lambda name: stem(name) not in ("click", "view")))
    user = requests.users[0] if requests.users[0] >= 0 else len(past.users)
    given = {"user": user, "item": items, "action": action, "time": past.now + np.arange(len(items))}
    columns = {
        name: np.full(len(items), given.get(name, np.nan if column.dtype.kind == "f" else -1), column.dtype)
        for name, column in past.events.base.columns.items()
    }
    past.events, past.now = Log(*past.events.segments, Segment(columns)), past.now + len(items)
    past.states = {stage: copy(state) for stage, state in past.states.items()}
    requests = replace(requests, users=np.array([user], np.int32), times=np.array([past.now]))
    return Context(past, requests, context.repeats, context.seed)
