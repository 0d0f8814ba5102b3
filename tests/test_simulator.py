"""The simulated marketplace: its files, each effect with its switch, and its ceiling."""

import json
from copy import deepcopy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import slatewise as sw
from slatewise.simulator import words
from slatewise.simulator.blueprint import EFFECTS, Blueprint
from slatewise.simulator.dice import Dice
from slatewise.simulator.files import write_tables
from slatewise.simulator.policies import _filled, old_system, oracle
from slatewise.simulator.visits import PRODUCTS, visits_on
from slatewise.simulator.world import World


def plan(*off, **sizes):
    return Blueprint(**{"users": 1_500, "items": 2_400, "days": 30, "visits": 0.6, "off": off} | sizes)


def test_the_files_are_read_whole_and_agree_with_each_other(market):
    folder = market / "world"
    data = sw.load(*(folder / f"{name}.csv" for name in ("events", "items", "users")))
    assert not any(part["dropped"] for part in data.summary.values())
    assert (data.summary["events"]["left_out"], data.labels) == ({}, ["click", "cart", "purchase"])
    assert data.summary["items"]["matched"] == data.summary["users"]["matched"] == 1
    events, items, triples = (pd.read_csv(folder / f"{name}.csv") for name in ("events", "items", "triples"))
    about = json.loads((folder / "world.json").read_text())
    assert events.action.value_counts().to_dict() == about["events"]
    assert events.time.is_monotonic_increasing
    assert about["clicks_per_page"]["ceiling"] > 2 * about["clicks_per_page"]["old system"]

    shown = events[events.action == "impression"].merge(items.drop_duplicates("item"), on="item")
    assert (shown.groupby("request_id").item.nunique() == 10).all()
    assert (shown.released <= shown.time).all()
    assert set(shown[shown.tab == "products"].type) == {"product"}
    assert set(items["product"].dropna()) <= set(items[items.type == "product"].item)
    assert set(items.item) <= set(triples["head"])
    assert (items.groupby("item").price.nunique() > 1).mean() > 0.15
    listed = items.assign(time=pd.to_datetime(items.valid_from)).sort_values("time")
    bought = events[events.action == "purchase"].assign(time=lambda rows: pd.to_datetime(rows.time))
    assert pd.merge_asof(bought, listed, on="time", by="item").eval("value == price").all()
    for row in items.sample(20, random_state=0).itertuples():
        pixels = np.asarray(Image.open(folder / row.image))
        assert (pixels == words.COLOURS[row.colour]).all(axis=2).sum() > 50


def test_the_seed_decides_everything(tmp_path):
    def written(seed):
        write_tables(plan(users=50, days=5, seed=seed), tmp_path)
        return [(tmp_path / f"{name}.csv").read_bytes() for name in ("events", "items", "users")]

    assert written(1) == written(1)
    assert all(one != other for one, other in zip(written(1), written(2), strict=True))


def test_the_command_replaces_a_world_but_nobodys_own_files(cli, tmp_path):
    assert "slatewise train world/events.csv" in cli("simulate", "-o", "world", "--seed", 3, "--off", "drift").stdout
    assert Blueprint.read(tmp_path / "world") == Blueprint.sized("small", 3, ["drift"])
    assert sw.simulate(tmp_path / "world", progress=False)["blueprint"]["seed"] == 0
    (tmp_path / "events.csv").write_text("mine")
    assert (cli("simulate", "-o", ".").returncode, (tmp_path / "events.csv").read_text()) == (2, "mine")


def test_a_users_luck_is_uniform_and_does_not_depend_on_who_else_came():
    all_, some = (Dice((1, 2), users).uniform("click", 4) for users in (np.arange(20_000), np.array([7, 3])))
    np.testing.assert_array_equal(all_[[7, 3]], some)
    assert np.histogram(all_, 10)[0] / all_.size == pytest.approx(0.1, abs=0.004)
    others = Dice((1, 3), np.arange(20_000)).uniform("click", 4)
    assert np.abs(np.corrcoef([*all_.T, *others.T, np.roll(all_[:, 0], 1)]) - np.eye(9)).max() < 0.03


def lived(*off):
    """Each impression with what led to it. Hidden traits are read here, as no model may."""
    world, tables = World(plan(*off)), []
    goods, people, memory = world.goods, world.people, {}

    def noting(minds, visits):
        memory.update(clicked=people.clicked[visits.users], passed=people.passed_over[visits.users])
        return old_system(minds, visits)

    for one in world.live(30, noting):
        visits, page, users = one.visits, one.page, one.visits.users[:, None]
        kits = np.where(memory["clicked"] < 0, -1, goods.kit[memory["clicked"]])
        columns = {
            "user": users,
            "day": visits.day,
            "need": visits.need[:, None],
            "slot": np.arange(10),
            "mixed": (visits.tab != PRODUCTS)[:, None],
            "product": goods.is_product[page],
            "click": one.response.clicked,
            "bought": one.response.bought,
            "allure": goods.allure[page],
            "quality": goods.quality[page],
            "cheapest rival": np.min([np.roll(goods.dearness[page], step, axis=1) for step in range(1, 10)], axis=0),
            "type-taste": people.types[users, goods.type[page]],
            "looks": people.patterns[users, goods.pattern[page]],
            "brand-groups": people.groups[users, goods.owners[goods.brand[page]]],
            "price-drops": goods.discount(page, visits.day),
            "distance": np.linalg.norm(goods.place[page] - visits.place[:, None], axis=2),
            "boredom": goods.type[page] == goods.type[np.roll(page, 1, axis=1)],
            "kits": ((goods.kit[page][..., None] == kits[:, None]).any(2)),
            "had": (page[..., None] == memory["clicked"][:, None]).any(2),
            "fatigue": (page[..., None] == memory["passed"][:, None]).any(2),
        }
        tables.append({name: np.broadcast_to(values, page.shape).ravel() for name, values in columns.items()})
    rows = pd.DataFrame({name: np.concatenate([table[name] for table in tables]) for name in tables[0]})
    return rows.astype(float), people


def lift(rows, cause, outcome="click"):
    """The outcome where the cause is above its mean, against where it is not."""
    high = rows[cause] > rows[cause].mean()
    return rows[high][outcome].mean() / rows[~high][outcome].mean() - 1


def same_need(rows, least, most):
    """How often two visits of a user, so many days apart, are for the same thing."""
    visits = rows.groupby(["user", "day"]).need.first().reset_index()
    pairs = visits.merge(visits, on="user")
    pairs = pairs[(pairs.day_y - pairs.day_x).between(least, most)]
    return (pairs.need_x == pairs.need_y).mean()


def keenness(rows, people):
    visits = rows[rows.day >= 20].groupby("user").day.nunique().reindex(people.everyone, fill_value=0)
    early = (
        rows[(rows.day < 20) & (rows.click > 0)].groupby("user").quality.sum().reindex(people.everyone, fill_value=0)
    )
    settled = (people.joined == 0) & (people.activity > 0.3)
    return np.corrcoef(early[settled], (visits / people.activity.clip(max=1))[settled])[0, 1]


def returns(_, people):
    """Of the interests that are taken up, the share that the user has had before."""
    people, again = deepcopy(people), []
    had = [set(row) for row in people.interests]
    for day in range(30, 90):
        before = people.interests.copy()
        people.wake(day)
        for user, place in zip(*np.nonzero(people.interests != before), strict=True):
            again.append(people.interests[user, place] in had[user])
            had[user].add(people.interests[user, place])
    return np.mean(again)


# For each effect, a measure of it in the log, and the least by which it must fall when the effect is off.
MEASURES = {
    "several-interests": (lambda rows, _: -same_need(rows, 1, 2), 0.25),
    "drift": (lambda rows, _: same_need(rows, 1, 3) - same_need(rows, 20, 30), 0.04),
    "returning-interests": (returns, 0.04),
    "type-taste": (lambda rows, _: lift(rows, "type-taste"), 0.8),
    "looks": (lambda rows, _: lift(rows, "looks"), 0.25),
    "brand-groups": (lambda rows, _: lift(rows, "brand-groups"), 0.35),
    "price-drops": (lambda rows, _: lift(rows.query("product == 1"), "price-drops"), 0.3),
    "distance": (lambda rows, _: -lift(rows.query("product == 1"), "distance"), 0.1),
    "boredom": (lambda rows, _: -lift(rows.query("mixed == 1 and slot > 0"), "boredom"), 0.2),
    "position-bias": (lambda rows, _: -lift(rows, "slot"), 0.3),
    "comparison": (lambda rows, _: lift(rows.query("product == 1"), "cheapest rival"), 0.08),
    "kits": (lambda rows, _: lift(rows.query("had == 0"), "kits"), 0.4),
    "fatigue": (lambda rows, _: -lift(rows, "fatigue"), 0.3),
    "clickbait": (lambda rows, _: -lift(rows.query("product == 1 and click == 1"), "allure", "bought"), 1.5),
    "satisfaction": (keenness, 0.15),
}


@pytest.fixture(scope="module")
def whole():
    return lived()


@pytest.mark.parametrize("effect", EFFECTS)
def test_each_effect_shows_in_the_log_until_it_is_switched_off(whole, effect):
    measure, gap = MEASURES[effect]
    assert measure(*whole) - measure(*lived(effect)) > gap


def test_clicks_come_as_often_as_their_stated_chances():
    responses = [one.response for one in World(plan()).live(10)]
    chances, clicks = (np.concatenate([getattr(r, name).ravel() for r in responses]) for name in ("chance", "clicked"))
    for low, high in ((0, 0.03), (0.03, 0.15), (0.15, 1)):
        within = (chances >= low) & (chances < high)
        assert clicks[within].mean() == pytest.approx(chances[within].mean(), rel=0.1)


def test_the_oracle_is_within_a_hundredth_of_the_best_of_all_layouts():
    world = World(plan())
    visits = next(visits_on(0, world.people))
    visits, minds, goods = visits.take(np.flatnonzero(visits.tab != PRODUCTS)[:4]), world.minds, world.goods
    found = minds.click_chances(visits, oracle(minds, visits)).sum(axis=1)
    layouts = np.array(list(product(range(3), repeat=10)))
    for row in range(len(visits)):
        appeal = minds.appeal(visits.take(np.array([row])), np.arange(len(goods))[None])[0]
        order = (-appeal).argsort()
        ranked = np.array([order[(goods.type[order] == kind) & (goods.released[order] <= 0)][:10] for kind in range(3)])
        pages = _filled(ranked[None], layouts[None])[0]
        best = (minds.in_company(pages, appeal[pages], visits.tab[[row]]) @ minds.attention(10)).max()
        assert 0.99 * best <= found[row] <= best + 1e-9
