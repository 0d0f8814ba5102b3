"""What each column is taken for, and the three shapes of log."""

import logs
import numpy as np
import pandas as pd
import pytest

import slatewise as sw


def summary(**columns):
    rows = len(next(iter(columns.values())))
    return sw.load(pd.DataFrame({"user": ["u"] * rows, "item": ["a"] * rows} | columns)).summary["events"]


def test_impression_rows_and_an_event_stream_become_the_same_events():
    rows = pd.DataFrame({"user": "u", "item": ["a", "b"], "time": 5, "request_id": "r", "slot": [0, 1]})
    stream = pd.concat([rows.assign(action="impression"), rows[1:].assign(action="click")])
    first, second = sw.load(rows.assign(click=[0, 1])), sw.load(stream)
    assert first.events == second.events
    assert first.labels == second.labels == ["click"]
    assert (first.summary["events"]["shape"], second.summary["events"]["shape"]) == ("impression rows", "event stream")


def test_ratings_are_interactions_that_keep_their_value():
    data = sw.load(pd.DataFrame({"userId": [1, 1], "movieId": [2, 3], "rating": [0.5, 4]}))
    assert data.events["value"].to_pylist() == [0.5, 4]
    assert not data.labels


def test_with_no_time_each_users_last_rows_come_last():
    data = sw.load(pd.DataFrame({"user": list("aabab"), "item": list("zyxwv")}))
    assert not data.timed
    assert data.events["item"].to_pylist() == list("zyxwv")
    assert data.events["time"].to_pylist()[-2:] == [0, 0]


def test_an_unfamiliar_column_is_left_out_until_it_is_vouched_for():
    events = pd.DataFrame({"user": "u", "item": ["a", "b"], "click": [0, 1], "play_time": [0, 9], "device": "x"})
    data = sw.load(events)
    assert list(data.scene) == ["device"]
    assert any("left out play_time" in line and "--column context=play_time" in line for line in data.describe())
    assert list(sw.load(events, columns={"context": "play_time"}).scene) == ["play_time", "device"]


def test_a_familiar_column_that_gives_the_label_away_is_left_out():
    events = logs.impression_rows(300)
    data = sw.load(events.assign(channel=np.where(events.click, "email", None)))
    assert list(data.scene) == ["device"]
    assert '"click" away' in data.summary["events"]["left_out"]["channel"]


@pytest.mark.parametrize("name", ["clicked", "is_click", "clicks", "feedback"])
def test_rows_that_say_no_are_not_taken_for_interest(name):
    assert summary(**{name: [0, 0, 1]})["labels"] == [name]


def test_counts_of_clicks_are_a_label():
    assert summary(clicks=[0, 0, 0, 2, 1])["labels"] == ["clicks"]


def test_a_total_under_a_label_does_not_change_its_meaning():
    rows = {"user": ["u", "u", "u", "Total"], "item": ["a", "b", "c", None], "click": [1, 1, 0, 2]}
    assert summary(**rows)["labels"] == ["click"]


def test_times_and_actions_are_known_by_their_cells():
    found = summary(when=["2024-01-01", "2024-01-02"], type=["impression", "click"])["columns"]
    assert (found["time"], found["action"]) == (["when"], ["type"])


def test_an_items_own_date_is_not_the_time_of_its_events():
    assert "time" not in summary(premiere=["2024-01-01", "2024-01-01"])["columns"]


def test_attribute_kinds():
    items = pd.DataFrame(
        {
            "item": ["a", "b"],
            "Name": ["Red mug", "Lamp"],
            "style": ["x|y", "z"],
            "weight": ["1.5", "NA"],
            "seller_id": [4, 5],
            "area": ["007", "7"],
            "released": ["2020-01-01", "2021-05-06"],
            "organic": [True, False],
            "lists": [["p", "q"], []],
        }
    )
    kinds = sw.load(pd.DataFrame({"user": ["u"], "item": ["a"]}), items).items.kinds
    assert list(kinds.values()) == ["text", "tags", "number", "category", "category", "time", "number", "tags"]


def test_the_last_price_paid_does_not_replace_the_catalogues():
    items = pd.DataFrame({"item": ["a"], "price": [10]})
    past = logs.past_from([("u", "a", 1, 4)], items, columns=("user", "item", "time", "price"))
    assert [past.attribute(past.items.codes(["a"]), name)[0] for name in ("price", "price in events")] == [10, 4]


@pytest.mark.parametrize(
    ("meant", "actions"),
    [
        ("shown", "Impression item_impression adImpressions imp view_item_list not_clicked no_click displayed"),
        ("dislike", "Order_Refunded order_cancelled cart_remove remove_from_wishlist downvote is_hate not_interested"),
        ("interest", "view item_click impression_click add_to_cart order watch_show something_new"),
    ],
)
def test_an_action_is_read_from_the_words_of_its_name(meant, actions):
    assert set(summary(action=actions.split())["actions"].values()) == {meant}


def test_an_action_can_be_renamed_in_the_log_and_live():
    data = sw.load(
        pd.DataFrame({"user": "u", "item": list("aab"), "action": ["Seen", "tap", "Seen"]}),
        actions={"seen": "impression"},
    )
    assert "  actions: impression (shown), tap (interest)" in data.describe()
    model = sw.train(data, progress=False)
    model.observe("v", "b", "seen")
    assert model.recommend("v").notes[0] == "cold user"


def test_rows_sorted_by_item_are_not_in_time_order_but_a_series_is():
    events = logs.purchases().drop(columns="time").assign(item=lambda rows: rows.item.str[1:].astype(int))
    series = events.assign(item=events.groupby("user").cumcount())
    last_rows = [sw.load(log).events.to_pandas().query("time == 0") for log in (events.sort_values("item"), series)]
    assert last_rows[0].item.astype(int).mean() == pytest.approx(events.item.mean(), rel=0.1)
    assert set(last_rows[1].item) == {"13"}
    assert not sw.load(events).summary["events"]["notes"]


def test_a_row_from_a_wrong_clock_is_dropped():
    found = summary(created=[logs.START, logs.START + 1], weight=[1, 2])
    assert found["columns"]["time"] == ["created"]
    assert summary(time=["2024-01-01", "2024-01-02", "2999-01-01"])["dropped"] == {"a time in the future": 1}
