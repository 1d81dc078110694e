"""A small, readable shop with planted habits: staples that are bought again, and a pet aisle."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

AISLES = {  # what runs out, and what lasts
    "coffee": ("espresso beans,filter papers,decaf,cocoa", "grinder,kettle,milk jug,mug"),
    "garden": ("compost,bird seed,plant food,twine", "trowel,watering can,shears,planter"),
    "pets": ("kibble,cat litter,chews,fish flakes", "leash,basket,food bowl,brush"),
    "baking": ("flour,yeast,vanilla,icing sugar", "whisk,loaf tin,rolling pin,sieve"),
    "office": ("printer paper,ink,envelopes,tape", "stapler,desk lamp,ruler,letter tray"),
}
RANGES = ("Everyday", "Finest", "Green", "Family", "Compact")
CUSTOMERS, INVOICES, DAYS = 700, 4500, 180
END = pd.Timestamp("2026-03-16")


def write_shop(folder: Path, seed: int = 0) -> pd.Series:
    """Write invoices.csv, views.csv and products.csv. Returns each customer's pet aisle.

    As in a real export, some invoices are guests', and a return has a negative quantity.
    """
    random = np.random.default_rng(seed)
    products = pd.DataFrame(
        {"title": f"{brand} {thing}", "aisle": aisle, "staple": things is staples}
        for aisle, (staples, durables) in AISLES.items()
        for things in (staples, durables)
        for brand, thing in product(RANGES, things.split(","))
    )
    products.insert(0, "sku", [f"sku-{number:03}" for number in range(1, len(products) + 1)])
    customers = [f"customer-{number:03}" for number in range(1, CUSTOMERS + 1)]
    pets = pd.Series(random.choice(list(AISLES), CUSTOMERS), index=customers)
    fame, staple = random.lognormal(0, 0.5, len(products)), products.staple.to_numpy()
    appeal = {aisle: fame * np.where(products.aisle == aisle, 15, 1) for aisle in AISLES}

    lines, views, had = [], [], {name: np.zeros(len(products)) for name in customers}
    days = np.sort(random.uniform(-DAYS, -1, INVOICES))
    payers = random.permutation([*customers, *random.choice(customers, INVOICES - CUSTOMERS)])
    for invoice, (day, customer) in enumerate(zip(days, payers, strict=True)):
        own = had[customer]
        chance = appeal[pets[customer]] * np.where(own > 0, 8 * staple + 0.01, 1)
        *bought, next_time = random.choice(
            len(products), random.integers(2, 6), False, chance / chance.sum()
        )
        views.append((customer, products.sku[next_time], day - 0.01))
        name = None if own.any() and invoice % 12 == 0 else customer
        for item in bought:
            lines.append((f"inv-{invoice}", name, products.sku[item], random.geometric(0.5), day))
            if random.random() < 0.02:
                lines.append((f"ret-{invoice}", name, products.sku[item], -1, day + 0.5))
        own[bought] += 1

    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in {
        "invoices": pd.DataFrame(lines, columns=["invoice", "customer", "sku", "quantity", "date"]),
        "views": pd.DataFrame(views, columns=["customer", "sku", "date"]),
    }.items():
        rows["date"] = (END + pd.to_timedelta(rows.date, unit="D")).dt.floor("min")
        rows.to_csv(folder / f"{name}.csv", index=False)
    products.to_csv(folder / "products.csv", index=False)
    return pets
