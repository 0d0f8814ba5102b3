"""Distance, as a channel and as a feature."""

import logs
import numpy as np
import pandas as pd
import pytest
from logs import items_of

from slatewise.features.places import kilometres

TOWNS = [{"latitude": 5 * group, "longitude": 5 * group} for group in range(logs.GROUPS)]


def test_distances_are_along_the_globe():
    paris, london, across = [48.8566, 2.3522], [51.5074, -0.1278], [[0, 179.5], [0, -179.5]]
    np.testing.assert_allclose(
        kilometres(np.array([paris, across[0]]).T, np.array([london, across[1]]).T), [343.6, 111.2], atol=0.1
    )


@pytest.fixture
def guide():
    return logs.train(logs.purchases(), logs.full_catalogue(), recall="nearby", ranker="none", repeats=True)


def test_nearby_follows_the_requests_place_or_else_the_latest_visit(guide):
    assert logs.share_in(3, items_of(guide.recommend("u1", context=TOWNS[3]))) == 1
    guide.observe("u1", "i85")
    assert logs.share_in(2, items_of(guide.recommend("u1"))) == 1
    assert guide.recommend("u1", context={"latitude": -60, "longitude": 100}).notes == ["fallback"]


def test_nearby_takes_items_that_open_or_move(guide):
    island = {"latitude": 0, "longitude": 179.99}
    guide.update_items([{"item": "new", **island}, {"item": "i0", "latitude": 0, "longitude": -179.98}])
    assert {pick.item for pick in guide.recommend("u1", context=island) if "nearby" in pick.sources} == {"new", "i0"}
    assert "i0" not in items_of(guide.recommend("u1", 39, context=TOWNS[0]))


def test_an_old_favourite_far_away_stops_coming_back():
    """Users have a favourite in each of two towns, and go only to places in the town that they are in."""
    random, rows = np.random.default_rng(0), []
    for user in range(300):
        towns, favourites = random.permutation(4)[:2], random.integers(40, size=2)
        for stay in random.integers(2, size=25):
            item = 40 * towns[stay] + (favourites[stay] if random.random() < 0.6 else random.integers(40))
            rows.append(
                {
                    "user": f"u{user}",
                    "item": f"i{item}",
                    "time": logs.START + random.integers(100 * logs.DAY),
                    **TOWNS[towns[stay]],
                }
            )
    model = logs.train(pd.DataFrame(rows), logs.full_catalogue(), recall="buy-again,nearby")
    model.observe_many({"user": "mover", "item": "i7", "context": TOWNS[0]} for _ in range(8))
    assert model.recommend("mover", context=TOWNS[0]).items[0].item == "i7"
    assert logs.share_in(2, items_of(model.recommend("mover", context=TOWNS[2]))) == 1
