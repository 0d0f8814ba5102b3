"""The automatic plan: what it sees in a log, what it searches, and what it keeps."""

import tomllib
from dataclasses import replace
from itertools import product

import logs
import numpy as np
import pandas as pd
import pytest
from logs import DAY, START, train

import slatewise as sw
from slatewise.core.progress import SILENT
from slatewise.core.settings import Settings
from slatewise.features.building import past_of
from slatewise.features.computing import compute
from slatewise.features.plan import FeaturePlan
from slatewise.rank.ensemble import Averaged
from slatewise.training.efforts import BUDGETS
from slatewise.training.profile import ORDERED, Profile
from slatewise.training.search import Search
from slatewise.training.study import Study

USERS = [f"u{number}" for number in range(20)] + ["stranger"]


def profile(events):
    return Profile.of(past_of(sw.load(events)))


def walks():
    """Each user steps from one item to the next."""
    users, steps = np.arange(300).repeat(12), np.tile(np.arange(12), 300)
    return pd.DataFrame({"user": users, "item": (7 * users + steps) % 160, "time": START + DAY * (steps + users % 50)})


def test_a_profile_tells_order_from_taste_and_a_trend_from_a_steady_shop():
    steady = logs.purchases()
    assert profile(steady).order == pytest.approx(1, abs=0.1)
    assert profile(walks()).order > ORDERED
    assert profile(steady).turnover < 0.2
    assert (
        profile(steady.assign(item=steady.item.where(steady.time < START + 60 * DAY, "n" + steady.item))).turnover == 1
    )


def test_a_sequence_model_is_tried_only_where_order_matters():
    def tried(events):
        study = Study(sw.load(events), Settings(effort="thorough"), SILENT)
        return "sasrec" in [own.name for own in study.whole.sources]

    assert tried(walks())
    assert not tried(logs.purchases())


def test_a_search_finds_what_no_single_change_leads_to_and_repeats_itself():
    def searched():
        def merit(point):
            seen.append(point)
            return 10 - 2 * abs(point["a"] - point["b"]) + 0.5 * (point["a"] + point["b"])

        seen = []
        search = Search({"a": 0, "b": 0}, {"a": range(5), "b": range(5)}, merit)
        search.sweep()
        assert search.best == {"a": 0, "b": 0}
        search.explore(25, seed=0)
        return search.best, seen

    best, seen = searched()
    assert best["a"] == best["b"] >= 3
    assert searched() == (best, seen)
    assert len({tuple(point.values()) for point in seen}) == len(seen)


def test_a_gain_within_the_noise_changes_no_setting():
    search = Search({"a": 0}, {"a": (0, 1)}, lambda point: 1 + point["a"] / 10_000)
    search.sweep()
    assert search.best == {"a": 0}


def test_a_basket_counts_as_one_visit():
    basket = [("ann", f"i{n}", START + 10 * DAY * visit + n) for visit, n in product(range(4), range(5))]
    events = pd.DataFrame(
        [*basket, ("ann", "once", START + 9), *(("bob", "i0", START + day * DAY) for day in range(35))]
    )
    past = past_of(sw.load(events.set_axis(["user", "item", "time"], axis=1)))
    items = sw.Candidates.from_lists([{past.items.code("i0"): 0, past.items.code("once"): 0}])
    plan = FeaturePlan.of(past, ["interaction"], False, [], repeats=True)
    found = compute(logs.asking(past, "ann"), items, plan).columns
    assert found["user:visits"].tolist() == [4]
    assert found["user x item:share of visits"].tolist() == pytest.approx([4 / 5, 1 / 5])
    assert found["user x item:visits since"].tolist() == [0, 3]
    assert found["user x item:gap"][0] == pytest.approx(10, abs=0.01)


def test_an_ensemble_is_the_mean_of_its_members_and_is_stored_and_written_whole(tmp_path):
    data = sw.load(logs.purchases(), logs.catalogue())
    ranker = {"use": "ensemble", "members": [{"use": "gbdt", "trees": 20}, "lr", "none"], "shares": [2, 1, 1]}
    model = sw.train(data, effort="quick", ranker=ranker, progress=False)
    whole = model.funnel.ranker
    features = compute(logs.asking(model.past, "u1"), sw.Candidates.from_lists([{0: 0, 50: 0}]), whole.plan)
    features.candidate["recall:blend"] = np.float32([0.5, 0.1])
    trees, linear, blend = (member.calibrated_logits(features) for member in whole.rankers)
    assert whole.logits(features) == pytest.approx(trees / 2 + linear / 4 + blend / 4, rel=1e-5)
    model.save(tmp_path / "shop")
    config = tmp_path / "shop" / "slatewise.toml"
    assert [own["use"] for own in tomllib.loads(config.read_text())["ranker"]["members"]] == ["gbdt", "lr", "none"]
    for again in (sw.open(tmp_path / "shop"), sw.train(data, config, progress=False)):
        assert again.recommend_for(USERS).to_pylist() == model.recommend_for(USERS).to_pylist()


def test_a_member_that_validation_speaks_against_is_left_out():
    blind = {"use": "gbdt", "features": ["popularity"]}
    model = train(logs.impression_rows(), logs.catalogue(), ranker={"use": "ensemble", "members": ["gbdt", blind]})
    assert not isinstance(model.funnel.ranker, Averaged)
    assert model.report["choices"]["ranker"]["use"] == "gbdt"
    assert "features" not in model.report["choices"]["ranker"]
    assert model.report["probabilities"]["click"][model.report["ranker"]]["auc"]["value"] > 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": ["none"]}, "name rankers"),
        ({"members": ["gbdt", "ensemble"]}, "name rankers"),
        ({"members": ["gbdt", "lr"], "shares": [1]}, "one share for each"),
        ({"members": ["gbdt", "gdbt"]}, 'Did you mean "gbdt"'),
    ],
)
def test_a_mistaken_ensemble_gets_a_plain_message(settings, message):
    with pytest.raises(sw.InputError, match=message):
        train(logs.purchases(2), ranker={"use": "ensemble", **settings})


def test_a_ranker_search_keeps_what_validates_best_and_the_seed_fixes_it(monkeypatch):
    monkeypatch.setitem(BUDGETS, "quick", replace(BUDGETS["quick"], ranker_trials=3))

    def searched():
        study = Study(sw.load(logs.impression_rows(1_500)), Settings(effort="quick"), SILENT)
        best = study.searched(study.recipe(study.settings))
        merits = [trial.merit for _, trial in study._trials]
        assert len(merits) > 1
        assert study.trial(best).merit == pytest.approx(max(merits), rel=0.003)
        return best, merits

    assert searched() == searched()


def test_where_only_the_trend_matters_the_funnel_is_no_worse_than_the_trend():
    random = np.random.default_rng(0)
    days = np.sort(random.random(20_000) * 100)
    items = (days / 4 + random.exponential(8, len(days))).astype(int)
    events = pd.DataFrame({"user": random.integers(0, 4_000, len(days)), "item": items, "time": START + DAY * days})
    lists = train(events.astype(int)).report["lists"]
    assert lists["systems"][lists["baseline"]]["lift"]["high"] > 0


def test_a_blend_that_validates_below_popularity_is_overruled():
    study = Study(sw.load(logs.purchases(), logs.catalogue()), Settings(effort="quick", recall="popular,fresh"), SILENT)
    popular, fresh = study.at_validation.sources
    poor, notes = replace(study.at_validation, sources=[popular.changed(weight=0), fresh.changed(weight=1)]), []
    mended = study.tuning._no_worse(poor, notes)
    assert [source.weight for source in mended.sources] == [1, 0]
    assert "plain popularity" in notes[0]


def test_a_request_that_forgets_its_history_still_excludes_all_of_it():
    study = Study(sw.load(logs.purchases()), Settings(effort="quick", repeats=False), SILENT)
    backtest = study.backtests[-2]
    brief, whole = (sw.Context(backtest.during, own.requests, False) for own in (backtest.lessons, backtest.weighed))
    assert {1, 2, 3} == set(brief.history.lengths[brief.history.lengths < whole.history.lengths])
    assert np.array_equal(brief.excluded.indices, whole.excluded.indices)
