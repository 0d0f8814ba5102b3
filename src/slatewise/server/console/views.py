"""What the console shows, as JSON."""

import json
from base64 import b64encode
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import betaincinv

from slatewise.core.arrays import Codes, as_codes, lookup
from slatewise.core.requests import Requests
from slatewise.data import names
from slatewise.features.content_types import type_names
from slatewise.features.context import Context
from slatewise.features.descriptions import title_column
from slatewise.features.pretrained import picture_in
from slatewise.funnel import directory
from slatewise.funnel.feeds import Supposing
from slatewise.funnel.live import Live
from slatewise.funnel.recommender import Recommender
from slatewise.page.bandits import Bandit

RECENT, SLOTS, THUMBNAIL = 8, 10, 240
MOST_SHOWN = 50


def page(model: Recommender, ask: Supposing) -> dict[str, Any]:
    feed, past = (
        model.preview(ask.model_copy(update={"explain": ask.explain or True, "k": min(ask.k, MOST_SHOWN)})),
        model.past,
    )
    history = past.history(past.users.codes([ask.user]), np.array([past.now]), "engaged", RECENT).items[::-1]
    listed = np.unique(np.append(past.items.codes([*(pick.item for pick in feed), *ask.clicks]), history))
    return {"feed": feed, "history": past.items.decode(history), "cards": _cards(model, listed[listed >= 0])}


def _cards(model: Live, items: Codes) -> dict[str, dict[str, Any]]:
    past, title = model.past, title_column(model.past)
    telling = names.CATEGORY | names.ROLES["price"][0] | {"brand"}
    details = [name for name in past.item_attributes if names.plain(name) in telling][:3]
    columns = {name: past.attribute(items, name).tolist() for name in filter(None, (title, *details))}
    return {
        item: {
            "title": str(columns[title][row])[:200] if title else "",
            "details": [str(cell)[:60] for name in details if (cell := columns[name][row]) and cell == cell],
            "image": image,
        }
        for row, (item, image) in enumerate(zip(past.items.decode(items), _images(model, items), strict=True))
    }


def _images(model: Live, items: Codes) -> list[str | None]:
    """An address is the browser's to fetch. A file is opened only if the item table named it, and lies beside that."""
    past, folder = model.past, model.trained.folder
    column = next((name for name in past.item_attributes if names.plain(name) in names.IMAGES), None)
    if not column or (attribute := past.item_attributes[column]).domain.numeric:
        return [None] * len(items)
    as_listed = as_codes(past.item_values(column, items)) == as_codes(lookup(attribute.initial, items, np.nan))

    def source(cell: str, listed: bool) -> str | None:
        if cell.startswith(("http://", "https://")):
            return cell.partition("|")[0]
        with suppress(OSError):
            root = json.loads((folder / "log/log.json").read_text()).get("folder") if folder and listed else None
            if root and (picture := picture_in(Path(root), cell, THUMBNAIL, anywhere=False)):
                picture.thumbnail((THUMBNAIL, THUMBNAIL))
                picture.save(content := BytesIO(), "JPEG", quality=90)
                return f"data:image/jpeg;base64,{b64encode(content.getvalue()).decode()}"
        return None

    return list(map(source, past.attribute(items, column), as_listed))


def overview(model: Recommender, root: Path | None) -> dict[str, Any]:
    past, stats = model.past, model.stats()
    latest = past.history(None, np.array([past.now]), "engaged", 200)["user"][::-1]
    return {
        "stats": stats,
        "users": list(filter(None, dict.fromkeys(past.users.decode(latest))))[:RECENT],
        "versions": [_version(model, folder) for folder in (directory.versions(root)[::-1] if root else ())],
        "bandits": {
            arm or "all users": _posteriors(model, funnel.layout, arm)
            for arm, funnel in (model.arms.funnels or {"": model.funnel}).items()
            if isinstance(funnel.layout, Bandit)
        },
    }


def _version(model: Recommender, folder: Path) -> dict[str, Any]:
    roles = {live.trained.version: role for live, role in ((model, "in use"), (model.candidate, "on trial")) if live}
    about = {"name": folder.name, "made": f"{directory.made_at(folder.name):%Y-%m-%d %H:%M} UTC"}
    with suppress(OSError, ValueError):  # it may be damaged, or on its way out
        about["ranker"] = json.loads((folder / "report.json").read_text("utf-8")).get("ranker", "none")
    return about | {"role": roles.get(folder.name, "kept")}


def _posteriors(model: Recommender, bandit: Bandit, arm: str) -> dict[str, list[list[float]]]:
    """By type, for each slot: the mean click rate and its 95% interval."""
    live = model.version_for(arm)
    nobody = Requests(np.full(1, -1, np.int32), np.array([live.past.now]), arm=arm)
    alpha, beta = bandit.posteriors(Context(live.past, nobody), SLOTS)
    figures = np.stack([alpha / (alpha + beta), *(betaincinv(alpha, beta, share) for share in (0.025, 0.975))], axis=2)
    return {type_names(live.past)[kind]: figures[:, kind].round(4).tolist() for kind in bandit.learned["types"]}
