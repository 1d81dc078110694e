"""The kinds of input, and the names that their columns go by."""

from collections.abc import Collection
from dataclasses import dataclass

_USER = (
    "user uid customer customerid member memberid visitor visitorid reviewer reviewerid "
    "userpseudoid"
)
_ITEM = (
    "item iid movie movieid product productid news newsid article articleid clickarticleid "
    "book bookid isbn asin businessid trackid sku stockcode"
)
_TIME = (
    "time ts datetime eventtime eventtimestamp createdat ratedat clickedat clicktime "
    "clicktimestamp readtime unixreviewtime date"
)

# Compared in lower case, with everything but letters and digits removed.
COMMON_NAMES = {
    "user_id": _USER.split(),
    "item_id": _ITEM.split(),
    "rating": ["ratings", "stars", "score", "overall", "ratingvalue", "bookrating"],
    "timestamp": _TIME.split(),
    "truster_id": ["truster", "trustor", "trustorid", "follower", "followerid", "source", "src",
                   "from", "userid", "user"],
    "trustee_id": ["trustee", "followee", "followeeid", "friend", "friendid", "target", "dst",
                   "to"],
    "weight": ["trust", "trustvalue", "value"],
    "event": [],
    "title": ["name", "headline"],
    "session_id": ["session", "sid", "visit", "visitid"],
    "published_at": ["published", "publishedtime", "publishtime", "publishdate", "pubdate",
                     "publicationdate", "creationtimestamp"],
}  # fmt: skip

# What --events calls its own columns. In other inputs these names would mean something else.
_NAMES_IN_EVENTS = {
    "timestamp": ["invoicedate", "orderdate", "ordertime", "purchasedate", "transactiondate"],
    "event": ["eventtype", "eventname", "action", "actiontype", "behavior", "behaviortype",
              "behaviour", "behaviourtype", "interaction", "interactiontype", "type"],
    "weight": ["quantity", "qty", "units", "plays", "playcount", "hours", "count"],
    "session_id": ["usersession", "invoiceno", "invoiceid", "invoice", "orderid", "orderno",
                   "ordernumber", "basketid", "basket", "transactionid"],
}  # fmt: skip

# Columns that cleaning adds to a stored table.
RECEIVED = "received_at"  # of the rows that arrived after training
SUPERSEDED = "superseded"  # of a rating that a later one replaced, or that is null
COPY = "copy"  # numbers identical events that have no time

# Whose type each id column takes.
ID_COLUMNS = {
    "user_id": "user_id",
    "truster_id": "user_id",
    "trustee_id": "user_id",
    "item_id": "item_id",
}


@dataclass(frozen=True)
class Kind:
    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    keeps_other_columns: bool = False
    may_be_empty: bool = False
    accumulates: bool = False  # new rows add to a saved history, where others replace it

    @property
    def ids(self) -> list[str]:
        return [column for column in self.required if column in ID_COLUMNS]

    @property
    def users(self) -> list[str]:
        return [column for column in self.ids if ID_COLUMNS[column] == "user_id"]

    @property
    def is_log(self) -> bool:
        return "timestamp" in self.columns

    def common_names(self, column: str) -> list[str]:
        if self != EVENTS:
            return COMMON_NAMES[column]
        return COMMON_NAMES[column] * (column != "weight") + _NAMES_IN_EVENTS.get(column, [])

    @property
    def columns(self) -> tuple[str, ...]:
        return self.required + self.optional


RATINGS = Kind("ratings", ("user_id", "item_id", "rating"), ("timestamp",), accumulates=True)
TRUST = Kind("trust", ("truster_id", "trustee_id"), ("weight",), accumulates=True)
CLICKS = Kind("clicks", ("user_id", "item_id", "timestamp"), ("session_id",), accumulates=True)
EVENTS = Kind(
    "events",
    ("user_id", "item_id"),
    ("timestamp", "event", "weight", "session_id"),
    accumulates=True,
)
PAIRS = Kind("pairs", ("user_id", "item_id"))
USERS = Kind("users", ("user_id",), keeps_other_columns=True)
AUDIENCES = Kind("audiences", ("item_id",), may_be_empty=True)
FORGET = Kind("forget", ("user_id",), may_be_empty=True)
EXCLUDE = Kind("exclude", ("user_id", "item_id"), may_be_empty=True)
LISTS = Kind("lists", ("user_id", "item_id"), keeps_other_columns=True)
ITEMS = Kind("items", ("item_id",), ("title",), keeps_other_columns=True)
DATED_ITEMS = Kind("items", ("item_id",), ("title", "published_at"), keeps_other_columns=True)

LOGS = ("events", "ratings", "clicks")  # ids take their type from the first that is given


def model_kind(inputs: Collection[str]) -> str:
    """The name of a paper's preset, if these are its inputs."""
    logs = set(inputs) & set(LOGS)
    if logs == {"ratings"}:
        return "light_ngsr"
    return "dlrasn" if logs == {"clicks"} and "trust" not in inputs else "events"


def kinds_for(inputs: Collection[str]) -> dict[str, Kind]:
    """Beside ratings alone, `published_at` is a column like any other: often a year."""
    items = ITEMS if model_kind(inputs) == "light_ngsr" else DATED_ITEMS
    kinds = EVENTS, RATINGS, CLICKS, TRUST, PAIRS, items, EXCLUDE, USERS, AUDIENCES, FORGET
    return {kind.name: kind for kind in kinds}
