"""What live entries have added to a past, as JSON and arrays, so that they can be mapped and not replayed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slatewise.core.arrays import Array, Arrays, nested, within
from slatewise.data.names import SCENE
from slatewise.data.vocabulary import FORGOTTEN, Vocabulary
from slatewise.features.attribute import Attribute
from slatewise.features.building import ATTRIBUTES, VOCABULARIES
from slatewise.features.clock import Clock
from slatewise.features.domain import Domain
from slatewise.features.log import Log, Segment
from slatewise.features.past import Past
from slatewise.features.responses import Responses


def merge_live(past: Past) -> None:
    """Into one segment for each log, without the rows of erased users."""
    erased = np.array([name == FORGOTTEN for name in past.users.names])
    past.events.settle(lambda rows: ~erased[rows["user"]])
    for attribute in past.user_attributes.values():
        attribute.changes.settle(lambda rows: ~erased[rows["entity"]])
    for attribute in past.item_attributes.values():
        attribute.changes.settle()


def additions(past: Past, trained: Mapping[str, Any]) -> tuple[dict[str, Any], Arrays]:
    """Of a past that has been merged, over the one that `taken_apart` described as `trained`."""
    about: dict[str, Any] = {name: getattr(past, name).names[len(trained[name]) :] for name in VOCABULARIES}
    about["queries"] = _in_use(past.queries, len(trained["queries"]), past.events, "query")[len(trained["queries"]) :]
    about["erased"] = [code for code, name in enumerate(past.users.names) if name == FORGOTTEN]
    about |= {"now": past.now, "scene": {}}
    for name, own in past.scene.items():
        about["scene"][name] = _in_use(own.values, len(trained["scene"][name]["values"]), past.events, SCENE + name)
    arrays = {"debuts": past.debuts} | nested("clock", past.clock._asdict()) | nested("events", _live(past.events))
    for group in ATTRIBUTES:
        changed = {name: own for name, own in getattr(past, group).items() if own.changes.live}
        about[group] = {}
        for number, (name, attribute) in enumerate(changed.items()):
            domain, known = attribute.domain, len(trained[group].get(name, {}).get("values", ()))
            about[group][name] = domain.kind, _in_use(domain.values, known, attribute.changes, "value")
            arrays |= nested(f"{group}/{number}", _live(attribute.changes))
    about["responses"] = {arm: own.day for arm, own in past.responses.items()}
    return about, arrays | {f"responses/{number}": own.totals for number, own in enumerate(past.responses.values())}


def _in_use(values: Vocabulary, trained: int, log: Log, column: str) -> list[str]:
    """The values, with a blank for each live one that only erased users had."""
    used = {code for rows in log.live for code in np.unique(rows[column]).tolist()}
    return [name if code < trained or code in used else FORGOTTEN for code, name in enumerate(values.names)]


def _live(log: Log) -> Arrays:
    return log.live[0].arrays() if log.live else {}


def restore(past: Past, about: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Add those to a past that has nothing live in it."""
    for name in VOCABULARIES:
        setattr(past, name, Vocabulary([*getattr(past, name).names, *about[name]]))
    for code in about["erased"]:
        past.users.names[code] = FORGOTTEN
    past.scene = {name: Domain(own.kind, Vocabulary(about["scene"][name])) for name, own in past.scene.items()}
    past.now, past.debuts, past.clock = about["now"], arrays["debuts"], Clock(**within("clock", arrays))
    if events := within("events", arrays):
        past.events = Log(past.events.base, Segment.from_arrays(events))
    for group in ATTRIBUTES:
        attributes = getattr(past, group)
        for number, (name, (kind, values)) in enumerate(about[group].items()):
            domain, changes = Domain(kind, Vocabulary(values)), Segment.from_arrays(within(f"{group}/{number}", arrays))
            before = attributes.get(name) or Attribute.empty(domain)
            attributes[name] = Attribute(domain, before.initial, Log(before.changes.base, changes))
    past.responses = responses_in(about["responses"], arrays)


def responses_in(days: Mapping[str, float], arrays: Mapping[str, Array]) -> dict[str, Responses]:
    return {arm: Responses(np.array(arrays[f"responses/{n}"]), day) for n, (arm, day) in enumerate(days.items())}
