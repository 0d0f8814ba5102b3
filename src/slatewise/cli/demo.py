"""The demo: a simulated marketplace, from its log to search pages and a feed that follows a new visitor."""

from pathlib import Path

import slatewise as sw
from slatewise.cli import display
from slatewise.core.progress import Progress
from slatewise.experiments.simulated import logged
from slatewise.funnel.directory import check_writable
from slatewise.simulator.blueprint import Blueprint

SHOWN = 6


def run_demo(directory: Path) -> None:
    check_writable(directory)
    model = sw.train(logged(Blueprint.sized("small"), Progress())[1], effort="quick")
    model.save(directory)

    def show(heading: str, user: str, query: str | None = None) -> None:
        feed = model.recommend(user, SHOWN, query=query)
        titles = model.past.attribute(model.past.items.codes(pick.item for pick in feed), "title")
        print(f"{heading}:", *(f"  {pick.type:<9}{title}" for pick, title in zip(feed, titles, strict=True)), sep="\n")

    print("Pages from a simulated marketplace")
    users = model.past.users.names
    keenest = [users[user] for user in (-model.past.engagements().lengths).argsort(kind="stable")[:3]]
    for user in keenest:
        show(f'{user} searches for "dress"', user, "dress")
    show("A new visitor's feed", "visitor")
    for pick in model.recommend("visitor", 2, query="tent"):
        model.observe("visitor", pick.item, "click")
    show("The same visitor's feed, after two clicks on tents", "visitor")
    print()
    display.trained(model, directory)
