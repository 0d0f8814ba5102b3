import csv
import io
import json

import logs
import pytest
from servers import serving
from test_directory import contents

import slatewise as sw

AWKWARD = ["007", "7", "1e3", "1000", "NA", "a/b", "商品", "9007199254740993", 'a,"b"', "=1+1", "null"]


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_awkward_ids_stay_distinct_and_unchanged_through_every_interface(cli, tmp_path):
    with (tmp_path / "events.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("user", "item"), *((name, name) for name in AWKWARD)])
    assert cli("train", "events.csv", "-o", "shop").returncode == 0
    answered = rows(cli("recommend", "shop", "--for", "events.csv", "-k", "20").stdout)
    expected = {user: set(AWKWARD) - {user} for user in AWKWARD}
    assert {user: {row["item"] for row in answered if row["user"] == user} for user in AWKWARD} == expected
    assert set(logs.items_of(sw.open(tmp_path / "shop").recommend(9007199254740993, 20))) == expected[AWKWARD[7]]
    with serving(tmp_path / "shop") as client:
        for user in [*AWKWARD, 7, 9007199254740993]:
            reply = client.post("/v1/recommend", json={"user": user, "k": 20}).json()
            assert {pick["item"] for pick in reply["items"]} == expected[str(user)]


def test_python_the_cli_and_http_give_the_same_scores_alone_or_in_a_batch(cli, shop, shop_directory, tmp_path):
    users = ["u7", "stranger", *(f"u{number}" for number in range(10, 400))]
    (tmp_path / "ask.csv").write_text("\n".join(["User ID", *users]))
    assert cli("recommend", shop_directory, "--for", "ask.csv", "-o", "out.csv").stdout == ""
    batch = rows((tmp_path / "out.csv").read_text())
    assert list(batch[0]) == ["user", "item", "rank", "score"]
    assert [(row["user"], int(row["rank"])) for row in batch] == [(u, rank) for u in users for rank in range(1, 11)]
    with serving(shop_directory) as client:
        for user in ("u7", "stranger", "u399"):
            feed = shop.recommend(user)
            served = client.post("/v1/recommend", json={"user": user}).json()["items"]
            alone = rows(cli("recommend", shop_directory, "--user", user).stdout)
            for answer in (served, alone, [row for row in batch if row["user"] == user]):
                assert [row["item"] for row in answer] == logs.items_of(feed)
                assert [float(row["score"]) for row in answer] == pytest.approx([pick.score for pick in feed])


def test_train_prints_roles_takes_flags_and_scores_in_row_order(cli, tmp_path):
    events = logs.impression_rows().rename(columns={"user": "who", "click": "tapped"})
    events.to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "mine.py").write_text("from slatewise.recall.popular import Popular\nclass Mine(Popular): pass\n")
    flags = "--column user=who --label tapped --effort quick --recall mine:Mine,als --ranker lr --layout none"
    done = cli("train", "events.csv", "-o", "shop", *flags.split())
    assert "user: who" in done.stderr
    assert "AUC for tapped" in done.stdout
    assert "Warning" not in done.stdout + done.stderr
    events[:300].to_csv(tmp_path / "rows.csv", index=False)
    events[:300][::-1].to_csv(tmp_path / "reversed.csv", index=False)
    forward, backward = (rows(cli("score", "shop", name).stdout) for name in ("rows.csv", "reversed.csv"))
    assert (len(forward), list(forward[0])) == (300, ["tapped"])
    assert [float(row["tapped"]) for row in forward] == pytest.approx([float(row["tapped"]) for row in backward[::-1]])
    assert cli("train", "events.csv", "-o", "shop", "--config", "shop/slatewise.toml").returncode == 0
    assert rows(cli("score", "shop", "rows.csv").stdout) == forward


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv -o shop", "absent.csv does not exist"),
        ("train bad.csv -o shop", "bad.csv, line 2"),
        ("train good.csv -o shop --column item", "item=StockCode"),
        ("train good.csv -o shop --ranker magic", "wide-deep"),
        ("train good.csv -o shop --effort huge", "quick"),
        ("train good.csv -o shop --config good.csv", "not TOML"),
        ("train good.csv -o good.csv", "not a directory"),
        ("recommend shop", "--user"),
        ("recommend shop --user u1 -k 0", "k:"),
        ("recommend shop --user u1 -o nowhere/out.csv", "cannot be written"),
        ("recommend elsewhere --user u1", "not a model directory"),
        ("score shop short.csv", "short.csv, line 3"),
        ("score shop good.csv -o good.csv", "would be lost"),
        ("train good.csv -o shop --layout pmdnn", 'named "type"'),
        ("train good.csv -o shop --reranker imab", "--layout"),
        ("simulate -o good.csv", "cannot be written"),
        ("simulate -o world --off bordom", 'Did you mean "boredom"'),
        ("experiment shop", "has no experiment"),
        ("experiment shop --world nowhere", "no simulated world"),
        ("experiment shop --days 3", "needs --world"),
        ("experiment --layout imab", "at least two layouts"),
        ("serve elsewhere", "not a model directory"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_leaves_the_model_alone(cli, shop_directory, tmp_path, arguments, message):
    (tmp_path / "good.csv").write_text("user,item\nu,a\n")
    (tmp_path / "short.csv").write_text("user,item\nu,a\nu\n")
    (tmp_path / "bad.csv").write_text("user,item,time\nu,a,03/04/2024\n")
    before = contents(shop_directory)
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert contents(shop_directory) == before


def test_models_lists_every_channel_ranker_and_layout(cli):
    listed = json.loads(cli("models", "--json").stdout)
    assert all(list(model) == ["name", "stage", "needs", "paper"] for model in listed)
    stages = {model["name"]: model["stage"] for model in listed}
    channels = ["popular", "buy-again", "item-cf", "user-cf", "ease", "als", "fresh", "similar-content"]
    expected = dict.fromkeys([*channels, "query", "dssm"], "recall") | dict.fromkeys(
        ["lr", "gbdt", "wide-deep"], "rank"
    )
    assert (expected | dict.fromkeys(["fixed", "imab", "thompson", "pmdnn"], "layout")).items() <= stages.items()


def test_the_demo_shows_mixed_searches_and_a_feed_following_two_clicks(cli, tmp_path):
    lines = cli("demo").stdout.splitlines()
    pages = [lines[number + 1 : number + 7] for number, line in enumerate(lines) if line.endswith(":")]
    searches = [line for page in pages[:3] for line in page]
    assert all("dress" in line for line in searches)
    assert len({line.split()[0] for line in searches}) == 3
    assert sum("tent" in line for line in pages[4]) >= 4 > sum("tent" in line for line in pages[3])
    assert lines[-2:] == ["Report: demo/report.html", "Serve it with: slatewise serve demo"]
    assert sw.open(tmp_path / "demo").stats()["live_events"] == 0
