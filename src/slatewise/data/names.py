"""The usual names of columns and actions, compared without case, spaces or punctuation."""

import re
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache

DEFAULTS = {"hidden": False, "type": "item"}  # of the item attributes that the funnel itself reads


def plain(name: str) -> str:
    """`User ID`, `user_id` and `userId` all give `userid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def words(name: str) -> list[str]:
    """`authorId` and `Author ID` both give `["author", "id"]`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def usual(attribute: str) -> str:
    """The attributes that the funnel itself reads have one spelling."""
    return plain(attribute) if plain(attribute) in DEFAULTS else attribute


def _names(listed: str, suffixes: tuple[str, ...] = ("",)) -> frozenset[str]:
    return frozenset(name + suffix for name in listed.split() for suffix in suffixes)


_ID = ("id", "no", "number", "code", "key", "uuid")
_USERS = "customer visitor household member client shopper buyer account reviewer reader listener"
_ITEMS = "product movie video article book song track content news game ad listing recipe place poi"

# For each role, names from the most to the least telling. Two columns in the same set are a doubt.
ROLES: dict[str, tuple[frozenset[str], ...]] = {
    "user": (_names("user", _ID) | _names(_USERS, _ID) | _names("user uid"), _names(_USERS) | _names("username")),
    "item": (
        _names("item", _ID) | _names(_ITEMS, _ID) | _names("item iid sku skuid asin isbn stockcode"),
        _names("artist business venue post", _ID),
        _names(_ITEMS) | _names("artist"),
    ),
    "time": (
        _names("time timestamp ts datetime", ("", "ms", "s", "utc"))
        | _names("event order invoice transaction purchase click review", ("time", "timestamp", "datetime"))
        | _names("unixtime unixreviewtime"),
        _names("date eventdate orderdate invoicedate transactiondate purchasedate reviewdate tdat"),
        _names("createdat occurredat orderedat purchasedat"),
    ),
    "action": (_names("action event behavior behaviour interaction feedback", ("", "type", "name")),),
    "request": (_names("request impression pageview slate", ("id",)) | _names("request reqid"),),
    "slot": (_names("slot position pos rank"),),
    "query": (_names("query searchquery searchterm keywords"),),
    "session": (
        _names("session visit", ("", "id")) | _names("usersession"),
        _names("invoice order basket transaction", _ID),
    ),
    "value": (_names("rating stars"), _names("value score weight plays playcount")),
    "weight": (_names("sampleweight"),),
    "propensity": (_names("propensity propensityscore pscore"),),
    "quantity": (_names("quantity qty"),),
    "price": (_names("price unitprice itemprice"),),
}

# Roles that any number of columns can have.
CONTEXT = _names(
    "country region state city locale language device devicetype platform os browser app tab scene surface "
    "placement channel pagetype referrer store storeid site siteid weather age gender"
)
LATITUDE = _names("latitude lat")
LONGITUDE = _names("longitude lon lng")
TEXT = _names("title name description headline summary text productname itemname")
TAGS = _names("tag tags genre genres categories keywords topics")
CATEGORY = _names("category categoryid categorycode productcategory itemcategory genre genres")
ATTRIBUTES = TEXT | _names("category categoryid categorycode genre genres brand department seller author")

# In item and user tables.
MEDIA = _names("image img picture photo thumbnail url link", ("", "s", "url", "urls", "path", "file"))
IMAGES = MEDIA - _names("url link", ("", "s", "url", "urls", "path", "file"))
VECTORS = _names("embedding vector", ("", "s"))  # as the last word of a name
LINKS = _names("product item sku related relateditem relatedproduct about", ("", "s", "id", "ids"))  # to other items
CHANGED = _names("validfrom updatedat changedat asof time timestamp")
CREATED = _names("created published released added uploaded listed", ("", "at", "on", "date")) | _names(
    "releasedate publishdate publishtime uploaddate uploaddt dateadded"
)

DEFAULT_ACTION = "interaction"
IMPRESSION = "impression"
NOBODY = "row"  # the one user, and the one item, of a table that has neither
SCENE = "scene."  # the prefix of context columns among the events


class Meaning(Enum):
    """What an action says about a user's taste."""

    SHOWN = "shown"
    WANTED = "interest"
    UNWANTED = "dislike"
    MEASURED = "amount"  # such as watch time: the event's value says how much


ACTS = (Meaning.WANTED, Meaning.UNWANTED)

_SHOWN = _names("impression impress imp shown show exposure expose display serve ignore unclick nonclick viewitemlist")
_UNWANTED = _names(
    "dislike hate hide hidden skip block report return refund cancel remove delete dismiss reject downvote unlike "
    "unfollow unsubscribe notinterested thumbsdown removefromcart"
)
_MEASURES = _names("time duration dwell seconds secs ms minutes revenue amount spend gmv")
_MEASURES |= _names("watch play dwell view read stay", ("time", "duration"))
_YES_OR_NO = r"^(is|has|was) |\b\d+ \w+$|\b(first|on|in|full|part|next|real) time$"  # such as played_30_seconds
_OUTCOMES = _names("click like purchase buy conversion convert cart addtocart follow share")
_PURCHASES = _names("purchase purchased buy bought conversion convert order ordered transaction")
_KNOWN = _SHOWN | _UNWANTED | _OUTCOMES | _names("view play watch")


def _root(word: str) -> str:
    roots = (word.removesuffix(ending) for ending in ("d", "ed", "led", "ped", "s"))
    return next((root for root in roots if root in _KNOWN), word)


@lru_cache(maxsize=4096)
def stem(action: str) -> str:
    """`is_click`, `Clicked` and `click` are one action."""
    parts = words(action)
    return _root("".join(parts[1:] if len(parts) > 1 and parts[0] in ("is", "has") else parts)) or action


@lru_cache(maxsize=4096)
def meaning(action: str) -> Meaning:
    """Read from the words of its name. An unfamiliar action is a sign of interest."""
    roots = {stem(action), *map(_root, words(action))}
    if _MEASURES.intersection(words(action)[-1:]) and not re.search(_YES_OR_NO, " ".join(words(action))):
        return Meaning.MEASURED
    if roots & _UNWANTED:
        return Meaning.UNWANTED
    if roots & {"no", "not", "non"} or (roots & _SHOWN and not roots & (_KNOWN - _SHOWN - {"view"})):
        return Meaning.SHOWN
    return Meaning.WANTED


def is_measure(action: str) -> bool:
    return meaning(action) == Meaning.MEASURED


def renamed(action: str, renames: Mapping[str, str]) -> str:
    return next((new for old, new in renames.items() if plain(old) == plain(action)), action)


def is_vector(column: str) -> bool:
    return bool(VECTORS.intersection(words(column)[-1:]))


def describes(column: str) -> bool:
    """Whether an item column's own cells say anything, as a path or a row of numbers does not."""
    return plain(column) not in MEDIA and not is_vector(column)


def is_outcome(column: str) -> bool:
    """Whether a column's name is that of a usual label."""
    return stem(column) in _OUTCOMES | {"label", "target"} or plain(column) in ROLES["action"][0]


def is_purchase(action: str) -> bool:
    return meaning(action) == Meaning.WANTED and not _PURCHASES.isdisjoint([stem(action), *words(action)])


def is_action(cell: str) -> bool:
    """Whether a cell holds the name of a usual action."""
    return any(_root(word) in _KNOWN for word in (plain(cell), *words(cell)))


HEADINGS = frozenset({"id", "label"}).union(*(names for tiers in ROLES.values() for names in tiers), ATTRIBUTES, TAGS)
