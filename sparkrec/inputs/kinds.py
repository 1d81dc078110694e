"""The kinds of input, and the names that their columns go by."""

from dataclasses import dataclass

_USER = "user uid customer customerid member memberid visitor visitorid reviewer reviewerid"
_ITEM = (
    "item iid movie movieid product productid news newsid article articleid clickarticleid "
    "book bookid isbn asin businessid trackid"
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
    "title": ["name", "headline"],
    "session_id": ["session", "sid", "visit", "visitid"],
    "published_at": ["published", "publishedtime", "publishtime", "publishdate", "pubdate",
                     "publicationdate"],
}  # fmt: skip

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
    def is_events(self) -> bool:
        return "timestamp" in self.columns

    @property
    def columns(self) -> tuple[str, ...]:
        return self.required + self.optional


RATINGS = Kind("ratings", ("user_id", "item_id", "rating"), ("timestamp",), accumulates=True)
TRUST = Kind("trust", ("truster_id", "trustee_id"), ("weight",), accumulates=True)
CLICKS = Kind("clicks", ("user_id", "item_id", "timestamp"), ("session_id",), accumulates=True)
PAIRS = Kind("pairs", ("user_id", "item_id"))
USERS = Kind("users", ("user_id",))
FORGET = Kind("forget", ("user_id",), may_be_empty=True)
EXCLUDE = Kind("exclude", ("user_id", "item_id"), may_be_empty=True)
LISTS = Kind("lists", ("user_id", "item_id"), keeps_other_columns=True)
ITEMS = Kind("items", ("item_id",), ("title",), keeps_other_columns=True)
ARTICLES = Kind("items", ("item_id",), ("title", "published_at"), keeps_other_columns=True)
