"""A small, readable sample with planted tastes: invented films, and viewers with a pet genre."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

TITLES = {
    "science fiction": ("Orbit Signal Colony Engine Voyage Robots", "Mars Titan Vega Europa Io"),
    "western": ("Sheriff Outlaws Duel Ranch Posse Stagecoach", "Tucson Abilene Laredo Yuma Reno"),
    "romance": ("Letters Summer Wedding Kisses Waltz Roses", "Paris Venice Lisbon Vienna Capri"),
    "horror": ("Ghosts Curse Crypt Screams Fog Fangs", "Blackmoor Ashgrove Salem Grimsby Coldfell"),
    "heist": ("Vault Diamonds Swindle Getaway Forgers Loot", "Monaco Zurich Macau Antwerp Soho"),
    "nature": ("Whales Wolves Forests Rivers Eagles Bears", "Alaska Norway Siberia Yukon Chile"),
}
VIEWERS = 900


def write_sample(folder: Path, seed: int = 0) -> pd.Series:
    """Write ratings.csv, trust.csv and items.csv. Returns each viewer's pet genre."""
    random = np.random.default_rng(seed)
    films = pd.DataFrame(
        {"title": f"The {thing} of {place}", "genre": genre}
        for genre, words in TITLES.items()
        for thing, place in product(*map(str.split, words))
    )
    films.insert(0, "item_id", [f"film-{number:03}" for number in range(1, len(films) + 1)])
    films["in_stock"] = random.random(len(films)) < 0.9
    viewers = [f"viewer-{number:03}" for number in range(1, VIEWERS + 1)]
    pets = pd.Series(random.choice(list(TITLES), VIEWERS), index=viewers)
    fame, quality = random.lognormal(0, 0.6, len(films)), random.normal(0, 0.3, len(films))

    ratings, trust = [], []
    for number, (viewer, pet) in enumerate(pets.items()):
        alike = np.where(pets == pet, 30.0, 1.0) * (pets.index != viewer)
        trust += [
            (viewer, other) for other in random.choice(viewers, 4, False, alike / alike.sum())
        ]
        if number % 50 == 49:  # some only trust
            continue
        suits = (films.genre == pet).to_numpy()
        chance = fame * np.where(suits, 8, 1)
        seen = random.choice(len(films), random.integers(6, 25), False, chance / chance.sum())
        stars = 2.6 + 1.7 * suits[seen] + quality[seen] + random.normal(0, 0.5, len(seen))
        ratings += [
            (viewer, film, int(s))
            for film, s in zip(films.item_id[seen], stars.round().clip(1, 5), strict=True)
        ]

    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(ratings, columns=["user_id", "item_id", "rating"]).to_csv(
        folder / "ratings.csv", index=False
    )
    pd.DataFrame(trust, columns=["truster_id", "trustee_id"]).to_csv(
        folder / "trust.csv", index=False
    )
    films.to_csv(folder / "items.csv", index=False)
    return pets
