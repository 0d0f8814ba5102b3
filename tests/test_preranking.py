"""Pre-rankers keep the ranker's top, follow its value, and work out only what they read."""

import logs
import numpy as np
import pytest
from logs import items_of, train

import slatewise as sw
from slatewise.core.registry import built_ins
from slatewise.features import counts
from slatewise.features.affinity import Tastes

SMALL = {"ranker": "gbdt", "recall": "popular", "longlist": 150, "shortlist": 25, "repeats": True}


def log():
    """Taste decides clicks, which popularity knows nothing of; and only odd items are liked."""
    rows = logs.impression_rows(7_000)
    return rows.assign(like=rows.like * (rows.item.str[1:].astype(int) % 2))


@pytest.fixture(scope="module", params=built_ins("prerank"))
def model(request):
    given = {"groups": ["id", "attributes", "affinity", "scene"]} if request.param == "cold" else {}
    return train(log(), logs.catalogue(), preranker={"use": request.param, **given}, value="click", **SMALL)


def test_it_keeps_far_more_of_the_rankers_top_than_the_blend(model):
    cuts = {name: cut["surviving"]["value"] for name, cut in model.report["cuts"].items()}
    assert cuts["shortlisted"] > max(0.5, 2 * cuts["by the blend"])
    assert "Shortlisted by the pre-ranker" in model.trained.documents["report.html"]
    assert logs.share_in(3, items_of(model.recommend("u3"))) >= 0.8


def test_it_is_stored_and_cuts_the_longlist_to_the_shortlist(model, tmp_path):
    model.save(tmp_path / "shop")
    feed = sw.open(tmp_path / "shop").recommend("u3", explain=True)
    assert [(pick.item, pick.score) for pick in feed] == [(pick.item, pick.score) for pick in model.recommend("u3")]
    assert [feed.explanation["stages"][name] for name in ("longlisted", "shortlisted")] == [150, 25]
    assert model.recommend_for(["u2", "u3"])["item"].to_pylist()[10:] == items_of(feed)


def test_it_follows_a_new_value(model):
    def odd_share(value):
        return np.mean([int(item[1:]) % 2 for item in items_of(model.recommend("u3", 25, value=value))])

    assert odd_share("like") > 0.8 > 0.2 > odd_share("-like")


def test_it_takes_new_users_and_items(model):
    live = sw.Recommender(model.trained)
    live.update_items([{"item": "new", "category": "unheard of"}])
    live.observe_many({"user": f"visitor {number}", "item": "new", "action": "click"} for number in range(300))
    feed = live.recommend("stranger", 25)
    assert (feed.notes, "new" in items_of(feed)) == (["cold user"], True)


def test_groups_that_it_does_not_read_are_never_worked_out(model, monkeypatch):
    for owner, name in ((counts, "rates"), (counts, "popularity"), (Tastes, "for_item")):
        monkeypatch.delattr(owner, name)
    everything = sw.Candidates.from_lists([dict.fromkeys(range(160), 0.0)])
    assert len(set(model.funnel.preranker.score(logs.asking(model.past, "u3"), everything)["score"])) > 20


def test_a_failed_pre_ranker_leaves_the_cut_to_the_blend(model):
    live = sw.Recommender(model.trained)
    live.funnel.preranker.learned["graph"] = np.zeros(3, np.uint8)
    feed = live.recommend("u3")
    assert (len(feed), feed.notes) == (10, [f"{live.funnel.preranker.title} failed"])


def test_cold_takes_the_groups_that_matter_as_far_as_its_budget_goes(monkeypatch):
    def priced(works, asked):
        """Each group costs a tenth of the ranker's time."""
        plan = getattr(works[0], "keywords", {}).get("plan") or works[0].__self__.plan
        return [len(plan.only), 10]

    monkeypatch.setattr("slatewise.training.distilling.milliseconds", priced)
    report = train(log(), logs.catalogue(), preranker={"use": "cold", "budget": 0.25}, **SMALL).report
    assert report["choices"]["preranker"]["groups"] == ["id", "affinity"]


def test_an_arm_can_have_a_pre_ranker_of_its_own():
    arms = {"plain": {}, "preranked": {"preranker": "two-tower"}}
    funnels = train(logs.purchases(), experiment={"name": "cuts", "arms": arms}, **SMALL).arms.funnels
    assert [funnel.preranker and funnel.preranker.title for funnel in funnels.values()] == [None, "two-tower"]
