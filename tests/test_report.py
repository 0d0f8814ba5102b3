"""What the report tells a reader."""

import logs
import pytest
from logs import train


@pytest.fixture(scope="module")
def clicks():
    return train(logs.impression_rows(), logs.catalogue()).report


def test_lift_is_the_ratio_of_the_two_figures(shop):
    lists = shop.report["lists"]
    ours, theirs = (lists["systems"][name] for name in ("funnel", lists["baseline"]))
    lift = ours["all"]["ndcg"]["value"] / theirs["all"]["ndcg"]["value"] - 1
    assert theirs["lift"]["value"] == pytest.approx(lift, rel=1e-3)
    assert 0 < theirs["lift"]["low"] < lift < theirs["lift"]["high"]


def test_feeds_within_one_taste_are_less_diverse_than_the_best_sellers(shop):
    systems = shop.report["lists"]["systems"]
    assert systems["funnel"]["diversity"]["high"] < systems["most popular ever"]["diversity"]["low"]


def test_a_channel_is_credited_alone_only_with_what_no_other_found():
    twins = [{"use": "popular"}, {"use": "item-cf"}]
    lists = train(logs.purchases(), recall=twins, ranker="none", depth=10, shortlist=10).report["lists"]
    popular, near = ({name: own[name]["value"] for name in ("found", "only")} for own in lists["channels"].values())
    assert near["only"] > popular["only"] > 0
    assert near["found"] - near["only"] == pytest.approx(popular["found"] - popular["only"], abs=1e-4)


def test_the_planted_causes_matter_most(clicks):
    themes = clicks["importance"]
    assert sum(themes.values()) == pytest.approx(1, abs=0.01)
    assert "taste" in next(iter(themes))
    assert any("device" in theme for theme in list(themes)[:4])
    assert themes.get("the item's price", 0) < 0.03


def test_example_users_run_from_light_to_heavy_and_are_not_named(shop):
    users = shop.report["users"]
    assert users[0]["events"] < users[-1]["events"]
    assert all(set(user) == {"events", "history", "feed"} and len(user["feed"]) == 10 for user in users)
    assert users[1]["feed"][0]["item"] in shop.trained.documents["report.html"]


def test_advice_names_only_what_the_log_lacks(clicks):
    bare = " ".join(train(logs.purchases().drop(columns="time"), ranker="none").report["advice"])
    for lack in ("Impressions:", "An item table", "The time of each event"):
        assert lack in bare
        assert lack not in " ".join(clicks["advice"])


def test_the_page_shows_users_text_as_text_and_fetches_nothing():
    events, items = logs.purchases().assign(**{"<script>x</script>": 1}), logs.catalogue()
    page = train(events, items.assign(title="<img src=x> " + items.title), ranker="none").trained.documents[
        "report.html"
    ]
    assert not any(tag in page for tag in ("<script", "<img", "<link", "http"))
    assert "&lt;script&gt;x" in page
    assert "&lt;img src=x&gt;" in page
