"""The catalogue: products, and articles and videos about them."""

import numpy as np

from slatewise.core.arrays import Doubles, Ints, count_within
from slatewise.simulator import words
from slatewise.simulator.blueprint import FUTURE, Blueprint

PAGE = 10  # items; every shelf holds at least this many from the first day
SHARES = (0.5, 0.25, 0.25)  # of the types
LATE = 0.15  # of the other items come out during the log, or after it
KIT = 3  # products that go together
SALE_DAYS, ON_SALE = 7, 0.15
PLACES = np.array(list(words.CITIES.values()))


class Goods:
    """Arrays by item. Items stand on shelves, one for each category and type, in order of release."""

    def __init__(self, plan: Blueprint) -> None:
        random, categories = np.random.default_rng([plan.seed, 0]), len(words.CATEGORIES)
        sizes = np.tile([int(share * plan.items / categories) for share in SHARES], categories)
        shelf = np.arange(len(sizes)).repeat(sizes)
        count, place, days = len(shelf), count_within(shelf), plan.days + FUTURE
        self.starts: Ints = (sizes.cumsum() - sizes).reshape(categories, -1)  # [categories, types]
        self.category, self.type = np.divmod(shelf, len(words.TYPES))
        self.is_product = self.type == words.PRODUCT

        late = (place >= PAGE) & (random.random(count) < LATE)
        released = np.where(late, random.integers(1, days, count), -random.integers(1, 200, count))
        self.released: Ints = released[np.lexsort([released, shelf])]  # the day
        self._shelf = shelf

        # Content is about one of its category's older products, and takes after it.
        subject = self.starts[self.category, words.PRODUCT] + random.integers(0, self.stocked(0)[self.category, 0])
        self.product: Ints = np.where(self.is_product, np.arange(count), subject)

        def trait(values: int) -> Ints:
            return random.integers(0, values, count)[self.product]

        self.colour, self.style = trait(len(words.COLOURS)), trait(len(words.STYLES))
        self.pattern, self.brand, self.city = trait(len(words.PATTERNS)), trait(len(words.BRANDS)), trait(len(PLACES))
        self.owners: Ints = random.permutation(len(words.BRANDS)) % len(words.GROUPS)  # by brand
        self.kit: Ints = self.product - place[self.product] % KIT
        self.place: Doubles = (PLACES[self.city] + random.normal(0, 0.06, (count, 2))[self.product]).round(3)
        self.wording: Ints = random.integers(0, 2, count)

        # What draws a click is not what satisfies: with clickbait the two pull apart.
        self.allure: Doubles = random.normal(size=count)
        agreement = -0.5 if plan.on("clickbait") else 1
        self.quality: Doubles = agreement * self.allure + np.sqrt(1 - agreement**2) * random.normal(size=count)

        self.dearness: Doubles = random.normal(0, 0.4, count) * self.is_product  # in logs, against its category
        self.list_price: Doubles = np.exp(random.normal(3.3, 0.6, categories)[self.category] + self.dearness)
        periods = (days // SALE_DAYS + 2, count)
        self._discounts = (random.random(periods) < ON_SALE) * random.choice([0.1, 0.2, 0.3, 0.4], periods)
        self._discounts *= self.is_product
        self._phase = random.integers(0, SALE_DAYS, count)
        self.ids = np.char.add(np.array([f"{name}-" for name in words.TYPES])[self.type], self._numbers(random))

    def __len__(self) -> int:
        return len(self.type)

    def _numbers(self, random: np.random.Generator) -> np.ndarray:
        """Shuffled within each type, so that an id says nothing of its item."""
        order, numbers = random.permutation(len(self)), np.empty(len(self), np.int64)
        numbers[order] = 1 + count_within(self.type[order])
        return numbers.astype(str)

    def stocked(self, day: int) -> Ints:
        """How many items are out on each shelf, `[categories, types]`."""
        return np.bincount(self._shelf, self.released <= day).astype(np.int64).reshape(self.starts.shape)

    def discount(self, items: Ints, day: int) -> Doubles:
        return np.asarray(self._discounts[(day + self._phase[items]) // SALE_DAYS, items])

    def price(self, items: Ints, day: int) -> Doubles:
        """NaN for content."""
        prices = (self.list_price[items] * (1 - self.discount(items, day))).round(2)
        return np.where(self.is_product[items], prices, np.nan)

    def changed(self, day: int) -> Ints:
        """The items that come out on a day, or whose price changes on it."""
        items = np.arange(len(self))
        repriced = self.discount(items, day) != self.discount(items, day - 1)
        return np.flatnonzero((self.released == day) | (repriced & (self.released < day)))
