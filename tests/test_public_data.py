"""The main job, on files exactly as their publishers give them."""

import json

from servers import serving


def test_a_shops_order_export_becomes_a_feed_that_follows_clicks(cli, public_data, tmp_path):
    export = public_data / "online-retail/online_retail.csv.gz"
    assert cli("train", export, "--column", "item=StockCode", "-o", "shop", "--effort", "quick").returncode == 0
    report = json.loads((tmp_path / "shop/report.json").read_text())
    account, systems = report["data"]["events"], report["lists"]["systems"]
    assert account["rows_read"] == account["rows_used"] + sum(account["dropped"].values()) == 541_909
    assert account["dropped"]["no user"] == 135_080
    assert systems["most popular of late"]["all"]["ndcg_behind_funnel"]["low"] > 0.1
    with serving(tmp_path / "shop") as client:

        def feed():
            return {pick["item"] for pick in client.post("/v1/recommend", json={"user": "new"}).json()["items"]}

        pink_teacup, cake_stand_and_teacup = "22698", ["22423", "22699"]
        assert pink_teacup not in feed()
        client.post("/v1/events", json=[{"user": "new", "item": item} for item in cake_stand_and_teacup])
        assert pink_teacup in feed()


def test_movie_ratings_need_no_flag(cli, public_data):
    folder = public_data / "ml-latest-small"
    done = cli("train", folder / "ratings.csv", "--items", folder / "movies.csv", "-o", "films", "--effort", "quick")
    assert "100,836 rows read, 100,836 used" in done.stderr
    assert "tags: genres" in done.stderr
    assert len(cli("recommend", "films", "--user", "1").stdout.splitlines()) == 11
