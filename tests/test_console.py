"""The console, in Chromium."""

import os
import shutil

import logs
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from servers import KEYS, serving

import slatewise as sw

MARKUP = '<img src=x onerror="document.title=1"> red'
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page, problems = browser.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        yield page
        assert not problems


@pytest.fixture
def pictured(tmp_path):
    for colour in logs.COLOURS:
        Image.new("RGB", (30, 20), colour).save(tmp_path / f"{colour}.png")
    items = logs.catalogue().assign(image=lambda items: items.category + ".png")
    items.loc[0, "title"] = MARKUP
    items.to_csv(tmp_path / "items.csv", index=False)
    logs.train(logs.purchases(), tmp_path / "items.csv", ranker="none", repeats=False).save(tmp_path / "shop")
    return tmp_path / "shop"


def ask(page, **fields):
    for name, text in fields.items():
        page.fill(f"[name={name}]", text)
    with page.expect_response("**/page"):
        page.get_by_text("Show the page").click()


def test_a_trial_click_changes_the_page_and_records_nothing(page, pictured):
    with serving(pictured, env=os.environ | KEYS) as client:
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(str(client.base_url))
        expect(page.locator("#problem")).to_have_text("Give the admin key.")
        page.fill("[name=key]", KEYS["SLATEWISE_ADMIN_KEY"])
        page.get_by_text("Unlock").click()
        expect(page.locator("#experiment")).to_have_text("None is running.")
        expect(page.locator("#versions")).to_contain_text("in use")

        ask(page, user="<b>stranger", lost="nothing")
        expect(page.locator("#funnel")).to_contain_text("Neither the log nor the item table has it")
        expect(page.locator("#page b", has_text=MARKUP)).to_have_count(1)
        assert page.locator("#page img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 30
        page.locator("#page button", has_text="blue").first.click()
        expect(page.locator("#trial")).to_contain_text("Trial clicks")
        assert page.locator("#page b", has_text="blue").count() >= 7
        page.get_by_text("Undo").click()
        expect(page.locator("#page b", has_text=MARKUP)).to_have_count(1)
        ask(page, query="green")
        expect(page.locator("#page b", has_text="green")).to_have_count(10)
        assert page.title() == "Slatewise console"
        assert all(url.startswith((str(client.base_url), "data:")) for url in fetched)
    model = sw.open(pictured)
    assert not list(model.journal) + list(model.served)


def test_a_file_that_is_named_over_http_is_never_opened(pictured):
    with serving(pictured) as client:
        client.put("/v1/items", json=[{"item": "i0", "image": "blue.png"}, {"item": "new", "image": "red.png"}])
        cards = client.post("/v1/console/page", json={"clicks": ["i0", "i1", "new"]}).json()["cards"]
    assert [bool(cards[item]["image"]) for item in ("i0", "i1", "new")] == [False, True, False]


def test_bandits_and_an_experiment_are_shown(page, tmp_path):
    pages = logs.mixed_pages(lambda rows: 0.05 + 0.3 * (rows.type == 2), pages=600)
    experiment = {"name": "layouts", "arms": {"plain": {"layout": "none"}, "bandit": {"layout": "thompson"}}}
    model = logs.train(
        pages, logs.mixed_catalogue(), recall="popular", ranker="none", layout="none", experiment=experiment
    )
    served = [model.recommend(f"u{user}").arm for user in range(30)].count("bandit")
    model.save(tmp_path / "shop")
    with serving(tmp_path / "shop") as client:
        page.goto(str(client.base_url))
        cells = page.locator("#experiment tr", has_text="bandit").locator("td")
        expect(cells).to_have_text(["bandit", str(10 * served), "0", str(served), "0", "0.0%", *["\N{EN DASH}"] * 2])
        rates = [
            page.locator("#bandits tr", has_text=kind).locator("td").nth(1).inner_text()
            for kind in ("video", "article")
        ]
    video, article = (float(text.partition("%")[0]) for text in rates)
    assert video > 2 * article
