"""The loop from served pages back to the model: what is kept of a page, which page an event was on, and the
displays and clicks that bandits learn from."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from slatewise.core.units import wall_time
from slatewise.data.journal import Entry
from slatewise.data.names import Meaning, meaning
from slatewise.data.served import Page, Served
from slatewise.features.content_types import type_number
from slatewise.features.labels import ATTRIBUTION, SLACK
from slatewise.features.past import Past
from slatewise.features.responses import CLICKS, DISPLAYS, Responses
from slatewise.funnel.feeds import Ask, Feed

Body = dict[str, Any]
REMEMBERED = 100_000  # of the latest clicked slots, so that a second event on one is not a second click
ABOUT = ("as_of", "mixed", "experiment", "arm")  # of its page, noted on an event


def page_of(ask: Ask, feed: Feed, details: Body, experiment: str, position: int, as_of: int) -> Page:
    """What later learning needs to know. `position` in the journal and `as_of` say what the request could see."""
    page = ask.model_dump(include={"user", "query", "context", "filter", "value"}, exclude_none=True)
    page |= {"request_id": feed.request_id, "time": wall_time(), "model": feed.model}
    page |= {"position": position, "as_of": as_of, **details, "items": [vars(pick) for pick in feed]}
    return page | ({"experiment": experiment, "arm": feed.arm} if feed.arm else {})


def attribute(events: Iterable[Body], served: Served) -> None:
    """Complete each event from its page: the one it names, or else its user's latest with the item within a day."""
    named = cache(served.find)
    for event in events:
        if "request_id" in event:
            page = named(event["request_id"])
        else:
            time = min(event["time"], event["arrived"])
            page = served.latest_with(event["user"], event["item"], time - ATTRIBUTION, time + SLACK)
        if page and (pick := next((pick for pick in page["items"] if pick["item"] == event["item"]), None)):
            for name in ("request_id", "query", "context"):
                if name in page:
                    event.setdefault(name, page[name])
            event.setdefault("slot", pick["slot"])
            event["page"] = {name: page[name] for name in ABOUT if name in page}
            event["page"] |= {"slot": pick["slot"], "type": pick["type"]}


def is_click(event: Body) -> bool:
    """Whether it is a sign of interest in something that a served page held."""
    return "page" in event and meaning(event["action"]) == Meaning.WANTED


class Follower:
    """Keeps `past.responses` up to date. Each slot counts once, however many of its events arrive.

    Both a display and its click are dated by the page, so every worker and every restart gets the same totals.
    """

    def __init__(self, past: Past, served: Served, experiment: str, position: int) -> None:
        self.past, self.served, self.experiment, self.position = past, served, experiment, position
        self._clicked: OrderedDict[str, None] = OrderedDict()

    def marks(self) -> tuple[int, list[str]]:
        """How far it has come."""
        return self.position, list(self._clicked)

    def go_on_from(self, position: int, clicked: list[str]) -> None:
        self.position, self._clicked = position, OrderedDict.fromkeys(clicked)

    def count_displays(self) -> None:
        for position, pages in self.served.after(self.position):
            self.position = position
            self._count(DISPLAYS, ((page, pick) for page in pages for pick in page["items"]))

    def count_clicks(self, entries: Iterable[Entry]) -> None:
        pages = []
        for event in (entry.body for entry in entries if entry.kind == "event" and is_click(entry.body)):
            if (slot := f"{event['request_id']} {event['page']['slot']}") not in self._clicked:
                self._clicked[slot] = None
                pages.append(event["page"])
            if len(self._clicked) > REMEMBERED:
                self._clicked.popitem(last=False)
        self._count(CLICKS, zip(pages, pages, strict=True))

    def _count(self, outcome: int, slots: Iterable[tuple[Page, Body]]) -> None:
        """An arm learns from its own pages alone, or the arms would not be independent."""
        past, rows, number = self.past, defaultdict(list), cache(lambda name: type_number(self.past, name))
        for page, pick in slots:
            # What was served before the training log ends is in that log, and so in the prior.
            if page.get("mixed") and page["as_of"] >= past.trained_until and number(pick["type"]) >= 0:
                for arm in ["", page["arm"]] if page.get("experiment") == self.experiment else [""]:
                    rows[arm].append((page["as_of"], pick["slot"], number(pick["type"])))
        for arm, counted in rows.items():
            times, places, types = np.array(counted).T
            past.responses.setdefault(arm, Responses()).add(outcome, past.clock.days(times), places, types)
