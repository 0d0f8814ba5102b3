"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import slatewise as sw
from slatewise.data.dataset import Dataset

CLEAN = "user_id,item_id,timestamp,price\nu1,café,2024-03-25 10:00:00,1.5\nu2,b,2024-03-26 11:30:00,1200.25\n"
MOMENT = 1_711_360_800  # 2024-03-25 10:00:00 UTC


@pytest.fixture
def load(tmp_path):
    def run(content, name="events.csv", items=None, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if items:
            (tmp_path / "items.csv").write_text(items, "utf-8")
        return sw.load(tmp_path / name, items and tmp_path / "items.csv", **options)

    return run


def content(data):
    return data.events.to_pylist(), {name: table.to_pylist() for name, table in data.items.statements.items()}


def seconds(data):
    return [time / 1e6 for time in data.events["time"].to_pylist()]


def test_the_clean_file_is_read_right(load):
    events, statements = content(load(CLEAN))
    assert events[0] == {"user": "u1", "item": "café", "time": MOMENT * 10**6, "action": "interaction"}
    assert {row["id"]: row["value"] for row in statements["price"]} == {"café": 1.5, "b": 1200.25}


AS_SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "dots between thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "a title": "Orders, by date\nExported today,,,\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "header case and spaces": CLEAN.replace("user_id,item_id,timestamp", "User ID, Item ID ,TimeStamp"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": CLEAN.replace(",café", ', "café"'),
    "currency": CLEAN.replace("1.5", "$1.50").replace("1200.25", '"$1,200.25"'),
    "a trailing delimiter": CLEAN.replace("\n", ",\n"),
    "two exports joined": CLEAN.replace("\nu2", "\n" + CLEAN.splitlines()[0] + "\nu2"),
    "no last newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_saved_gives_the_clean_result(load, form):
    assert content(load(AS_SAVED[form])) == content(load(CLEAN))


def test_every_format_gives_the_same_events(load, tmp_path):
    clean = content(load(CLEAN))
    frame = pd.read_csv(tmp_path / "events.csv", parse_dates=["timestamp"])
    frame.to_parquet(tmp_path / "events.parquet")
    lines = frame.to_json(orient="records", lines=True, date_format="iso")
    assert content(load(gzip.compress(CLEAN.encode()), "EVENTS.CSV.GZ")) == clean
    assert content(load(lines, "events.jsonl")) == clean
    indexed, categorical = frame.set_index("user_id"), frame.astype({"item_id": "category"})
    for source in (tmp_path / "events.parquet", frame, indexed, categorical, pl.from_pandas(frame), pa.table(frame)):
        assert content(sw.load(source)) == clean


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_and_then_read(load, encoding):
    with pytest.raises(sw.InputError, match="--encoding"):
        load(CLEAN.encode(encoding))
    assert content(load(CLEAN.encode(encoding), encoding=encoding)) == content(load(CLEAN))


def test_a_bad_byte_deep_in_a_file_names_the_encoding(load):
    with pytest.raises(sw.InputError, match="--encoding"):
        load(("user,item\n" + "u,a\n" * 50_000 + "u,café\n").encode("cp1252"))


def test_integer_ids_join_text_ids(tmp_path):
    pd.DataFrame({"user": [1.0, 2.0, np.nan], "item": [7, 8, 7]}).to_parquet(tmp_path / "events.parquet")
    (tmp_path / "items.csv").write_text("item,brand\n7,acme\n")
    data = sw.load(tmp_path / "events.parquet", tmp_path / "items.csv")
    assert data.events["user"].to_pylist() == ["1", "2"]
    assert "  50.0% of events match a row by item" in data.describe()


def test_long_json_ids_keep_every_digit(load):
    data = load(json.dumps({"user": 9007199254740993, "item": 10**25 + 1}), "events.jsonl")
    assert (data.events["user"][0].as_py(), data.events["item"][0].as_py()) == ("9007199254740993", str(10**25 + 1))


def test_no_match_at_all_is_an_error(load):
    with pytest.raises(sw.InputError, match=r'No item in items\.csv.*"007".*"7"'):
        load("user,item\nu,7\n", items="item,brand\n007,acme\n")


def test_inch_marks_lose_no_rows(load):
    items = 'item,title\na,TV 32" black\nb,Radio\nc,TV 40" white\nd,"Lamp, ""tall""\nand thin"\n'
    titles = load("user,item\nu,a\n", items=items).items.statements["title"]["value"].to_pylist()
    assert titles == ['TV 32" black', "Radio", 'TV 40" white', 'Lamp, "tall"\nand thin']


@pytest.mark.parametrize("rest", ['b,Radio\nc,TV 40" white\n', "b,Radio\nc,TV\n"])
def test_an_unclosed_quote_names_its_line(load, rest):
    with pytest.raises(sw.InputError, match=r"items\.csv, line 2: a quotation mark"):
        load("user,item\nu,a\n", items='item,title\na,"TV black\n' + rest)


def test_dirty_rows_are_counted_and_add_up(load):
    rows = ["u,a,1,2", ",a,1,2", "u,,1,2", "u,b,-3,2", "u,short", "u,c,1,", "u,d,1,inf", "u,e,1,1e12", "u,f,0,1"]
    data = load("user,item,quantity,price\n" + "\n".join(rows))
    account = data.summary["events"]
    assert account["dropped"] == {
        "not 4 cells (line 6)": 1,
        "no user": 1,
        "no item": 1,
        "a negative quantity (a return)": 1,
        "a quantity of zero": 1,
    }
    assert (account["rows_read"], account["rows_used"], account["unusable_cells"]) == (9, 4, {"price": 2})
    assert data.items.statements["price"]["value"].to_pylist() == [2]


def test_a_view_with_no_quantity_is_kept(load):
    assert len(load("user,item,action,quantity\nu,a,view,0\nu,a,purchase,1\n").events) == 2


@pytest.mark.parametrize(
    "cells",
    [
        (MOMENT, MOMENT + 1),
        (MOMENT * 1000, MOMENT * 1000 + 1000),
        (MOMENT * 10**9, (MOMENT + 1) * 10**9),
        (MOMENT, MOMENT * 1000 + 1000),
        ("2024-03-25T10:00:00", "2024-03-25 10:00:01.000"),
        ("2024-03-25T10:00:00Z", "2024-03-25T12:00:01+02:00"),
        ("25/03/2024 10:00", "25/03/2024 10:00:01"),
        ("3/25/24 10:00 AM", "3/25/2024 10:00:01 AM"),
        ("25.03.2024 10:00:00", "25-Mar-2024 10:00:01"),
        ("20240325100000", "20240325100001"),
        ("45376.4166667", "45376.4166782"),
    ],
)
def test_times_one_second_apart_in_any_spelling(load, cells):
    data = load(f"user,item,time\nu,a,{cells[1]}\nu,b,{cells[0]}\n")
    assert seconds(data) == [MOMENT, MOMENT + 1]
    assert data.events["item"].to_pylist() == ["b", "a"]


def test_a_date_and_a_time_of_day_are_joined(load):
    assert seconds(load("user,item,Date,Time\nu,a,2024-03-25,10:00:00\n")) == [MOMENT]


def test_day_or_month_first_is_an_error_with_its_mend(load):
    text = "user,item,date\nu,a,01/01/2024\n\nu,b,03/04/2024\n"
    with pytest.raises(sw.InputError, match=r'events\.csv, line 4: "03/04/2024".*--time-format'):
        load(text)
    assert seconds(load(text, time_format="%d/%m/%Y"))[1] == pd.Timestamp("2024-04-03").timestamp()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("user,item\n", {}, "holds no events"),
        ("user,item\n,a\n", {}, "1 with no user"),
        ("1,1\n3,4\n", {}, "first line of column names"),
        ("who,what\n3,4\n", {}, "no user column.*--column user=NAME"),
        ("user,item,date,time\n1,2,20240325,2300\n", {}, '"time", "date".*--column time=NAME'),
        ("user_id,customer_id,item\n1,2,3\n", {}, '"user_id", "customer_id".*--column user=NAME'),
        ("user,item,item\n1,2,3\n", {}, 'more than one column named "item"'),
        ("user,item\n1,2\n", {"columns": {"item": "sku"}}, 'no column "sku"'),
        ("user,item\n1,2\n", {"columns": {"items": "item"}}, 'Did you mean "item"'),
        ("user,item\n1,2\n", {"labels": "click"}, 'no column "click"'),
        ("user,item\n1,2\n", {"encoding": "klingon"}, "no encoding"),
        ("user,item,time\n1,2,2024-01-01\n1,2,soon\n", {}, 'line 3: "soon"'),
        ("user,item,time\n1,2,x\n", {"time_format": "%Q"}, "--time-format"),
        ('user,item,price\n1,2,"1,234"\n', {}, "line 2.*decimal mark"),
        ("user,item,stars\n1,2,4\n1,3,5\n1,4,many\n", {}, 'line 4: "many"'),
        ("user,item,seen\n1,2,4\n", {"labels": "seen"}, "neither yes nor no"),
        ("user,item,click\n1,2,0\n1,3,1\n1,4,maybe\n", {}, 'line 4: "maybe"'),
        ("user,item,action\n1,2,view\n", {"labels": "buy"}, 'no action "buy"'),
        ("user,item\n" + "1,2,3\n" * 5, {}, "lines 2, 3, 4, 5, 6: not the 2 cells"),
    ],
)
def test_bad_input_names_its_cause(load, text, options, message):
    with pytest.raises(sw.InputError, match=message):
        load(text, **options)


@pytest.mark.parametrize("name", ["events.parquet", "events.csv.gz", "events.jsonl", "events.xlsx"])
def test_a_file_that_is_not_what_its_name_says_is_refused(load, name):
    with pytest.raises(sw.InputError, match=name):
        load(CLEAN, name)


def test_a_stored_log_opens_whole(load, tmp_path):
    data = load(CLEAN, items="item,tags\nb,x|y\n")
    data.save(tmp_path / "log")
    opened = Dataset.open(tmp_path / "log")
    assert (content(opened), opened.settings, opened.summary) == (content(data), data.settings, data.summary)


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        ("202403", "2024-03-01"),
        ("2024032510", "2024-03-25 10:00"),
        ("202403251005", "2024-03-25 10:05"),
        ("2024-03-25 06:00:00 -0400", "2024-03-25 10:00"),
        ("3", "1970-01-04"),
    ],
)
def test_other_spellings_of_a_date(load, cell, meant):
    assert seconds(load(f"user,item,date\nu,a,{cell}\n")) == [pd.Timestamp(meant).timestamp()]


def test_unusual_column_types_are_read_as_text():
    days = pd.to_datetime(["2024-03-25"])
    frame = pd.DataFrame({"user": [b"\xff\x01"], "item": [b"a"], "day": days.to_period("D"), "band": pd.cut([1], 2)})
    event = {"user": "ff01", "item": "a", "time": (MOMENT - 36_000) * 10**6, "action": "interaction"}
    assert sw.load(frame).events.to_pylist() == [event]
    assert sw.load(pa.table({"user": [b"\xff\x01"], "item": [b"a"], "date": days})).events.to_pylist() == [event]
    assert seconds(sw.load(frame.drop(columns="day").assign(date=days, time="10:00:00"))) == [MOMENT]


def test_the_id_column_that_matches_is_the_one_joined(load):
    assert load("user,item\nu,7\n", items="sku,id,brand\nA-1,7,acme\n").summary["items"]["id"] == "id"
