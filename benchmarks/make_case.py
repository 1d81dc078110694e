"""Write a benchmark case: ratings.csv, trust.csv, and a hidden fifth in pairs.csv and truth.csv.

make_case.py CASE --ratings ratings.txt [--trust trust.txt]    public data: spaces, no header
make_case.py CASE --planted USERS ITEMS RATINGS                generated data
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

KEY = ["user_id", "item_id"]
RANK, CLANS = 8, 30


def planted(users: int, items: int, count: int, seed: int) -> pd.DataFrame:
    """Low-rank opinions, of items that users pick by fame and by their clan's leanings."""
    random = np.random.default_rng(seed)
    activity, fame = random.lognormal(0, 0.9, users), (np.arange(items) + 30.0) ** -0.9
    user = random.choice(users, count, p=activity / activity.sum())
    item = random.choice(items, count, p=fame / fame.sum())
    in_clan = random.random(count) < 0.5
    item[in_clan] = (item - item % CLANS + user % CLANS)[in_clan] % items
    tastes, traits = (random.normal(size=(n, RANK)).astype("f4") for n in (users, items))
    offsets = random.normal(0, 0.3, users)[user] + random.normal(0, 0.4, items)[item]
    opinion = 0.7 * np.vecdot(tastes[user], traits[item]) / RANK**0.5
    rating = (3.4 + offsets + opinion + random.normal(0, 0.6, count)).round().clip(1, 5)
    return pd.DataFrame({"user_id": user, "item_id": item, "rating": rating})


def read(path: Path, names: list[str]) -> pd.DataFrame:
    return pd.read_csv(path, sep=r"\s+", header=None).iloc[:, : len(names)].set_axis(names, axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("--ratings", type=Path)
    parser.add_argument("--trust", type=Path)
    parser.add_argument("--planted", type=int, nargs=3)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.planted:
        users, items, count = given.planted
        ratings = planted(users, items, count, given.seed)
    else:
        ratings = read(given.ratings, [*KEY, "rating"]).query("rating > 0")
    ratings = ratings.drop_duplicates(KEY, keep="last")
    hidden = np.random.default_rng(given.seed).permutation(len(ratings)) % 5 == 0
    files = {"ratings": ratings[~hidden], "pairs": ratings[hidden][KEY], "truth": ratings[hidden]}
    if given.trust:
        files["trust"] = read(given.trust, ["truster_id", "trustee_id"])
    given.case.mkdir(parents=True, exist_ok=True)
    for name, rows in files.items():
        rows.to_csv(given.case / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
