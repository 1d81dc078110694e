"""Measure a shop's other tables against what a shop would try first.

shop.py baskets INVOICES --cuts 2011-09-16 2011-11-11   related items and audiences
shop.py rotation INVOICES --cuts 2011-11-04             a week of nights, with and without
shop.py similar EVENTS --items ITEMS                    similar items, some of them hidden

INVOICES is the UCI Online Retail table, as Parquet. EVENTS and ITEMS are CSV, and ITEMS has
item_id, title and `categories`, a path with | between its steps.
"""

import argparse
import io
import shutil
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from sparkrec.cli.job import DAEMON
from sparkrec.cli.main import main
from sparkrec.runs.local import local_run
from sparkrec.runtime.session import job_session

KEY = ["user_id", "item_id"]
NAMES = {
    "CustomerID": "user_id",
    "StockCode": "item_id",
    "InvoiceDate": "timestamp",
    "InvoiceNo": "session_id",
}
DAY, HORIZON = pd.Timedelta(days=1), pd.Timedelta(weeks=4)
AUDIENCE, NIGHTS, HIDDEN_SHARE = 200, 7, 0.05
SHOP = "--horizon=28d", "--set=lists.repeats=true", f"--set=audiences.size={AUDIENCE}"


def run(output: Path, *words: str, **inputs: pd.DataFrame) -> None:
    for name, rows in inputs.items():
        rows.to_parquet(file := output.with_name(f"{name}.parquet"), index=False)
        words += (f"--{name}={file}",)
    with redirect_stdout(io.StringIO()):
        if main([*words, f"--output={output}"]):
            raise SystemExit(f"Failed: {' '.join(words)}")


def read(output: Path, table: str) -> pd.DataFrame:
    return pd.read_parquet(local_run(output) / table)


class Invoices:
    """Known customers' purchases."""

    def __init__(self, file: str) -> None:
        lines = pd.read_parquet(file).dropna(subset="CustomerID").query("Quantity > 0")
        self.lines = lines.rename(columns=NAMES).astype(dict.fromkeys(KEY, str))

    def between(self, since: pd.Timestamp, until: pd.Timestamp) -> pd.DataFrame:
        within = self.lines.timestamp.between(since, until, inclusive="left")
        return self.lines.loc[within, list(NAMES.values())]

    def train(self, output: Path, cut: pd.Timestamp, **more: pd.DataFrame) -> None:
        described = self.lines[self.lines.timestamp < cut].groupby("item_id", as_index=False)
        items = described.agg(title=("Description", "last"), price=("UnitPrice", "median"))
        run(output, "train", *SHOP, events=self.between(pd.Timestamp.min, cut), items=items, **more)


def pairs(lines: pd.DataFrame) -> pd.DataFrame:
    """Each ordered pair of a basket, with the number of its `others`."""
    own = lines[["session_id", "item_id"]].drop_duplicates()
    both = own.merge(own.rename(columns={"item_id": "related_item_id"}))
    both = both[both.item_id != both.related_item_id]
    return both.assign(others=both.session_id.map(own.session_id.value_counts() - 1))


def baskets(invoices: Invoices, cut: pd.Timestamp, output: Path) -> dict[str, float]:
    before, after = invoices.between(pd.Timestamp.min, cut), invoices.between(cut, cut + HORIZON)
    sold = before.drop_duplicates(["session_id", "item_id"]).item_id.value_counts()
    asked = {"best sellers": sold.index[:50], "every 20th item": sold.index[::20]}
    invoices.train(output, cut, audiences=pd.DataFrame({"item_id": np.union1d(*asked.values())}))

    counted = pairs(before).value_counts(["item_id", "related_item_id"]).reset_index()
    sellers = pd.MultiIndex.from_product([sold.index, sold.index[:11]], names=counted.columns[:2])
    systems = {
        "sparkrec": read(output, "related_items"),
        "co-occurrence": counted,
        "best sellers": sellers.to_frame(index=False).query("item_id != related_item_id"),
    }
    later, found = pairs(after), {}
    seeds = len(later.drop_duplicates(["session_id", "item_id"]))
    for name, table in systems.items():
        hits = later.merge(table.groupby("item_id").head(10)[["item_id", "related_item_id"]])
        recall = (1 / hits.others / (hits.others + 1)).sum() / later.session_id.nunique()
        found[f"related, recall@10, {name}"] = recall
        found[f"related, precision@10, {name}"] = len(hits) / seeds / 10

    buyers = after[KEY].drop_duplicates()
    busiest = buyers[buyers.user_id.isin(before.user_id.value_counts().index[:AUDIENCE])]
    reached = buyers.merge(read(output, "audiences"))
    for name, items in asked.items():
        ours, theirs = (each.item_id.isin(items).sum() for each in (reached, busiest))
        found[f"audiences of {name}, against the busiest"] = ours / theirs
    return found


def rotation(invoices: Invoices, cut: pd.Timestamp, trained: Path) -> dict[str, float]:
    invoices.train(trained, cut)
    found = {}
    for strength in (0, 0.5):
        output = shutil.copytree(trained, trained.with_name(f"{trained.name}-{strength}"))
        lists, changed, quality = read(output, "recommendations")[KEY], [], []
        for night in pd.date_range(cut + DAY, periods=NIGHTS):
            news = invoices.between(night - DAY, night)
            settings = f"--set=lists.rotation={strength}", "--set=gate.enabled=false"
            words = "recommend", f"--model={output}", f"--until={night.date()}", *settings
            run(output, *words, **{"events": news} if len(news) else {})
            fresh = read(output, "recommendations")
            changed.append(1 - len(fresh.merge(lists)) / len(lists))
            quality.append(ndcg(fresh, invoices.between(night, night + HORIZON)))
            lists = fresh[KEY]
        found[f"rotation {strength}, changed in a night"] = float(np.mean(changed))
        found[f"rotation {strength}, NDCG@10"] = float(np.mean(quality))
    return found


def ndcg(lists: pd.DataFrame, later: pd.DataFrame) -> float:
    bought = later[later.user_id.isin(lists.user_id)][KEY].drop_duplicates()
    hits, counts = lists.merge(bought), bought.user_id.value_counts().clip(upper=10)
    ideal = np.cumsum(1 / np.log2(np.arange(10) + 2))[hits.user_id.map(counts) - 1]
    return float((1 / np.log2(hits["rank"] + 1) / ideal).sum() / len(counts))


def similar(events: pd.DataFrame, items: pd.DataFrame, log: str, output: Path) -> dict[str, float]:
    """Hidden items lose their events, and all their columns but the title and the categories."""
    hidden = np.random.default_rng(0).random(len(items)) < HIDDEN_SHARE
    items = items.copy()
    items.loc[hidden, items.columns.difference(["item_id", "title", "categories"])] = None
    shown = events[~events.item_id.isin(items.item_id[hidden])]
    run(output, "train", "--horizon=next-click", items=items, **{log: shown})
    table, leaf = read(output, "similar_items"), items.set_index("item_id").categories
    leaf = leaf.str.split("|").str[-1]
    alike = table.item_id.map(leaf) == table.similar_item_id.map(leaf)
    return {
        "items with ten": (table.item_id.value_counts() == 10).sum() / len(items),
        "in the same leaf category": alike.mean(),
        "the same, for hidden items": alike[table.item_id.isin(items.item_id[hidden])].mean(),
        "most pages that one item is on": table.similar_item_id.value_counts().max(),
    }


def measure(given: argparse.Namespace, folder: Path) -> pd.DataFrame:
    if given.what == "similar":
        both = [pd.read_csv(file, dtype=str) for file in (given.data, given.items)]
        logs = "events", "clicks"
        return pd.DataFrame({log: similar(both[0], both[1], log, folder / log) for log in logs})
    invoices, function = Invoices(given.data), baskets if given.what == "baskets" else rotation
    found = pd.DataFrame({c: function(invoices, pd.Timestamp(c), folder / c) for c in given.cuts})
    return found.assign(mean=found.mean(axis=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=["baskets", "rotation", "similar"])
    parser.add_argument("data")
    parser.add_argument("--items")
    parser.add_argument("--cuts", nargs="+", default=["2011-11-11"])
    with tempfile.TemporaryDirectory() as scratch, job_session("shop", DAEMON, small=True):
        print(measure(parser.parse_args(), Path(scratch)).round(4).to_string())
