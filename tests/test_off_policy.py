"""Estimating and learning a policy from the log of another."""

import json

import logs
import numpy as np
import pandas as pd
import pytest
import torch
from channels import brief, full_past, taught, teach, without_exports

import slatewise as sw
from slatewise.funnel.feeds import Ask
from slatewise.funnel.recommender import Recommender
from slatewise.metrics import intervals
from slatewise.metrics.off_policy import Decisions
from slatewise.models.recall.contrast import Lists
from slatewise.models.returns import returns
from slatewise.nn.recall.policy import corrected


def decisions(random, pages=1_500):
    """Two slots and three items. The other policy shows item 2 and then item 0, and earns 0.6 + 0.1."""
    logged, rates = np.array([0.6, 0.25, 0.15]), np.array([[0.2, 0.4, 0.6], [0.1, 0.2, 0.3]])
    slots, items = np.tile([0, 1], pages), random.choice(3, 2 * pages, p=logged)
    theirs, rewards = 2 - 2 * slots, (random.random(2 * pages) < rates[slots, items]).astype(float)
    guesses = rates**1.3
    return Decisions(
        np.arange(pages).repeat(2),
        slots,
        rewards,
        (items == theirs) / logged[items],
        guesses[slots, items],
        guesses[slots, theirs],
    )


def test_each_interval_covers_the_truth_as_often_as_it_says():
    random = np.random.default_rng(0)
    trials = [{name: intervals.mean(own) for name, own in decisions(random).terms().items()} for _ in range(600)]
    for name in trials[0]:
        assert np.mean([own[name]["low"] < 0.7 < own[name]["high"] for own in trials]) == pytest.approx(0.95, abs=0.025)
    widths = {name: own["high"] - own["low"] for name, own in trials[0].items()}
    assert widths["IPS"] > 1.3 * max(widths["self-normalised"], widths["doubly robust"])


def rate(item):
    return 0.5 if int(item[1:]) % 2 else 0.05


PLAIN = {"recall": "popular", "ranker": "none", "repeats": True}
ODD = {"use": "boost", "where": {"tags": "odd"}, "factor": 50, "top": 8}


def trained(**settings):
    return logs.train(
        logs.purchases(),
        logs.catalogue(),
        **PLAIN | {"recall": [{"use": "popular", "half_life_days": 0, "segment": ""}]} | settings,
    )


@pytest.fixture(scope="module")
def explored():
    model = Recommender(trained(explore={"share": 0.5, "among": 12, "newest": 0}).trained, seed=0)
    random = np.random.default_rng(0)
    for turn in range(3):
        asks = [Ask(user=f"visitor{turn}-{number}", k=3) for number in range(1_000)]
        model.observe_many(
            {"user": ask.user, "item": pick.item, "request_id": feed.request_id}
            for ask, feed in zip(asks, model.answer(asks), strict=True)
            for pick in feed
            if random.random() < rate(pick.item)
        )
    return model


def test_served_pages_tell_what_another_model_would_have_earned(explored, cli, tmp_path):
    explored.save(tmp_path / "old")
    trained(reranker=ODD).save(tmp_path / "new")
    result = json.loads(cli("estimate", "old", "new", "--days", 100_000, "--json").stdout)
    assert (result["pages"], result["support"]) == (3_000, 1)
    for own in result["estimates"].values():
        assert own["value"]["low"] < 1.5 < own["value"]["high"]
        assert own["change"]["low"] > 0
    assert "doubly robust" in cli("estimate", "old", "new").stdout


def test_a_log_that_cannot_support_an_estimate_is_refused(explored, shop):
    dear = trained(filters=[{"use": "where", "conditions": {"price": 10}}])
    later = logs.train(
        logs.purchases().assign(time=lambda rows: rows.time - rows.time.max() + explored.past.now // 10**6 + 1),
        logs.catalogue(),
        **PLAIN,
    )
    few = trained(explore=0.5)
    few.recommend("u1")
    cases = [
        (explored, dear, "exploration could seldom have put"),
        (explored, later, "would know their clicks"),
        (shop, dear, "none has propensities"),
        (few, trained(), "rewards count as 0"),
    ]
    for served, other, message in cases:
        with pytest.raises(sw.InputError, match=message):
            sw.estimate(served, other, 100_000, progress=False)


@pytest.mark.parametrize(("slate", "expected"), [(1, [1, 0]), (2, [10 / 19, 9 / 19])])
def test_top_k_correction_spreads_a_policy_over_its_best_items(slate, expected):
    logits, rewards = torch.zeros(10, requires_grad=True), torch.tensor([10.0, 9] + [1] * 8)
    optimiser = torch.optim.Adam([logits], 0.05)
    for _ in range(600):
        optimiser.zero_grad()
        (rewards @ corrected(-logits.log_softmax(dim=0), torch.full((10,), 0.1), slate, 20)).backward()
        optimiser.step()
    np.testing.assert_allclose(logits.softmax(dim=0)[:2].detach(), expected, atol=0.01)


def test_a_return_is_the_users_own_later_rewards_discounted_by_days():
    given = np.array([0, 0, 0, 1]), np.array([0.0, 0, 2, 3]), np.array([1, 5, 4, 7], np.float32)
    assert [returns(*given, discount).tolist() for discount in (0.5, 0.0)] == [[7, 6, 4, 7], [1, 5, 4, 7]]


@pytest.mark.parametrize(
    ("correction", "propensities", "best"), [(False, False, "a"), (True, False, "b"), (True, True, "b")]
)
def test_reinforce_prefers_what_is_clicked_when_shown_to_what_is_shown_most(correction, propensities, best):
    random, shown = np.random.default_rng(0), np.array([0.8, 0.1, 0.1])
    items = random.choice(3, 16_000, p=shown)
    rows = pd.DataFrame(
        {
            "user": np.arange(16_000) // 40,
            "item": np.array(list("abc"))[items],
            "time": logs.START + np.arange(16_000) % 40 * logs.DAY,
        }
    )
    rows["click"] = (random.random(16_000) < np.array([0.3, 0.8, 0.1])[items]).astype(int)
    past = logs.past_from(rows.assign(**{"propensity": shown[items]} if propensities else {}), labels=["click"])
    with without_exports():
        trainer = teach(brief("reinforce", correction=correction, slate=1, discount=0, epochs=3), past).trainer
    assert np.isfinite(trainer.propensities).all() == propensities
    lasts = np.flatnonzero(trainer.chosen.held)
    scores = trainer.compared(
        Lists.singly(lasts), np.append(trainer.targets(lasts), np.arange(3, dtype=np.int32)), 3
    ).scores
    assert past.items.decode(scores[:, 1:].mean(dim=0).argmax()[None].numpy()) == [best]


def test_reinforce_deals_draws_among_its_best_until_the_next_event():
    past, channel = full_past(), taught("reinforce").channel
    best, mixed, again = (
        logs.named(past, channel.changed(sampled=share).recall(logs.asking(past, "u1"), 20)) for share in (0, 0.2, 0.2)
    )
    assert [item for place, item in enumerate(mixed) if place % 5 != 4] == best[:16]
    assert (len(set(mixed)), set(mixed) != set(best), mixed) == (20, True, again)


def test_a_slot_that_exploration_cannot_reach_counts_as_no_change_and_a_pinned_one_is_refused():
    def served(**settings):
        model = Recommender(trained(explore={"share": 0.9, "among": 12, "newest": 0}, **settings).trained, seed=0)
        feeds = model.answer([Ask(user=f"visitor{number}", k=3) for number in range(3_000)])
        model.observe_many(
            {"user": "anyone", "item": pick.item, "request_id": feed.request_id} for feed in feeds for pick in feed
        )
        return model

    spaced = served(rules={"spacing": [{"by": "category", "window": 2}]})
    result = sw.estimate(spaced, spaced, progress=False)
    assert result["estimates"]["IPS"]["value"]["low"] < 3 < result["estimates"]["IPS"]["value"]["high"]
    with pytest.raises(sw.InputError, match="in slot 0"):
        sw.estimate(served(rules={"pins": {0: "i159"}}), trained(), progress=False)
