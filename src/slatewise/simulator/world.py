"""The marketplace, lived one day after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from slatewise.core.arrays import Array, Ints
from slatewise.core.errors import InputError
from slatewise.core.units import SECOND
from slatewise.simulator.blueprint import FUTURE, Blueprint
from slatewise.simulator.goods import Goods
from slatewise.simulator.people import NOTHING, People
from slatewise.simulator.policies import old_system
from slatewise.simulator.response import Minds, Response
from slatewise.simulator.visits import TABS, Visits, visits_on

Policy = Callable[[Minds, Visits], Ints]  # gives pages `[requests, slots]`, with -1 in an empty slot
ACTIONS = ("impression", "click", "cart", "purchase")


@dataclass(frozen=True)
class Round:
    """Requests, the pages that answered them, and what came of those."""

    visits: Visits
    page: Ints
    response: Response


class World:
    def __init__(self, plan: Blueprint) -> None:
        self.plan, self.goods, self.people = plan, Goods(plan), People(plan)
        self.minds = Minds(plan, self.goods, self.people)
        self.day = 0  # the next to be lived

    def check_days(self, days: int) -> None:
        if not 0 < days <= (left := self.plan.days + FUTURE - self.day):
            raise InputError(f"This world can be played for 1 to {left} more days, not {days}.")

    def live(self, days: int, policy: Policy = old_system) -> Iterator[Round]:
        self.check_days(days)
        for day in range(self.day, self.day + days):
            self.people.wake(day)
            for visits in visits_on(day, self.people):
                page = policy(self.minds, visits)
                response = self.minds.respond(visits, page)
                self.people.remember(visits.users, page, response.seen, response.clicked, self.goods.quality[page])
                yield Round(visits, page, response)
            self.day = day + 1

    @classmethod
    def after_log(cls, plan: Blueprint) -> "World":
        """The world as its log left it."""
        world = cls(plan)
        for _ in world.live(plan.days):
            pass
        return world

    def events(self, lived: Round, request_ids: Array | None = None) -> Any:
        """A round as an Arrow table. The value of a click is its dwell in seconds, and of a purchase its price."""
        visits, page, response = lived.visits, lived.page, lived.response
        happened = np.stack([page != NOTHING, response.clicked, response.carted, response.bought], axis=2)
        rows, slots, actions = np.nonzero(happened)
        items, none = page[rows, slots], np.full(len(rows), np.nan)
        values = np.choose(actions, [none, response.dwell[rows, slots], none, self.goods.price(items, visits.day)])
        delays = np.where(actions > 0, 3 * slots + 20 * actions, 0)
        if request_ids is None:
            request_ids = np.char.add("{1}.{2}.{3}.".format(*visits.moment), (visits.users + 1).astype(str))
        return pa.table(
            {
                "user": pa.array(self.people.ids[visits.users]).take(rows),
                "item": self.goods.ids[items],
                "action": pa.array(ACTIONS).take(actions),
                "time": pa.array(visits.times[rows] // SECOND + delays, pa.timestamp("s")),
                "request_id": pa.array(request_ids, pa.string()).take(rows),
                "slot": slots,
                "query": pa.array(visits.queries, pa.string(), mask=visits.queries == "").take(rows),
                "value": pa.array(values, from_pandas=True),
                "tab": pa.array(TABS).take(visits.tab[rows]),
                "latitude": visits.place[rows, 0],
                "longitude": visits.place[rows, 1],
            }
        )
