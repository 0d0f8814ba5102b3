"""The demo: a generated shop, from its files to a feed that follows a new visitor's clicks."""

from pathlib import Path
from tempfile import TemporaryDirectory

import slatewise as sw
from slatewise.cli import display
from slatewise.funnel.directory import check_writable
from slatewise.simulator.shop import write_shop


def run_demo(directory: Path) -> None:
    check_writable(directory)
    with TemporaryDirectory() as scratch:
        model = sw.train(sw.load(*write_shop(Path(scratch))), effort="quick")
    model.save(directory)

    def show(who: str, user: str) -> None:
        items = model.past.items.codes(pick.item for pick in model.recommend(user, k=5))
        titles, aisles = (model.past.attribute(items, name) for name in ("title", "category"))
        print(f"{who}:\n  " + ", ".join(f"{title} ({aisle})" for title, aisle in zip(titles, aisles, strict=True)))

    print("Feeds from a simulated shop")
    for user in ("shopper-1", "shopper-2"):
        show(user, user)
    show("A new visitor", "visitor")
    for item in ("sku-300", "sku-311"):
        model.observe("visitor", item, "view")
    show("The same visitor, after looking at a tent and a stove", "visitor")
    print()
    display.trained(model, directory)
