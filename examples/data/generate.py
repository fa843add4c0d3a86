"""Write the sample files in this folder. Every row is synthetic, drawn by the rules below."""

from pathlib import Path

import numpy as np
import pandas as pd

import margins as mg

FOLDER = Path(__file__).parent
random = np.random.default_rng(0)

SUBJECTS = ["The invoice", "Our dashboard", "The export", "Login", "The mobile app", "Search"]
CALM = ["looks a little odd", "has a typo", "could be clearer", "is fine, but I have a question"]
ALARMED = ["is down", "has crashed", "is broken for everyone", "lost our data"]
ENDINGS = ["", ", thanks", " since Monday", ", please advise", " after the update", " again"]


def tickets(n):
    """Support tickets. Alarming words, many users and a business plan make one urgent."""
    alarmed = random.random(n) < 0.4
    trouble = np.where(alarmed, random.choice(ALARMED, n), random.choice(CALM, n))
    words = zip(random.choice(SUBJECTS, n), trouble, random.choice(ENDINGS, n), strict=True)
    plan, users = random.choice(["free", "team", "business"], n), random.integers(1, 200, n)
    pressure = 2 * alarmed + users / 60 + (plan == "business") + random.normal(0, 0.4, n)
    return pd.DataFrame(
        {
            "id": [f"T{number}" for number in random.choice(9000, n, replace=False) + 1000],
            "plan": plan,
            "users": users,
            "message": [f"{subject} {what}{ending}" for subject, what, ending in words],
            "urgent": np.where(pressure > 3.1, "yes", "no"),
        }
    )


def flats(n):
    """Rents that grow with the area, and scatter more as they do."""
    area, district = random.integers(20, 140, n), random.choice(["centre", "north", "south"], n)
    rent = area * np.where(district == "centre", 19, 12) * random.lognormal(0, 0.12, n) + 200
    return pd.DataFrame({"area": area, "district": district, "rent": rent.round(-1).astype(int)})


def rings(n):
    """One class inside the other."""
    y, angle = np.resize([-1, 1], n), random.uniform(0, 2 * np.pi, n)
    radius = 0.6 + 0.25 * y + random.normal(0, 0.12, n)
    return (radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])).round(3), y


def tagged(n):
    """Messages about any number of topics, each of which has its tag."""
    topics = {
        "billing": ["the invoice is wrong", "we were charged twice", "please refund the payment"],
        "login": ["my password is refused", "we cannot sign in", "the account is locked"],
        "speed": ["pages load slowly", "the export takes hours", "search is slow today"],
    }
    rows = []
    for _ in range(n):
        tags = [tag for tag in topics if random.random() < 0.35]
        said = [random.choice(topics[tag]) for tag in tags if random.random() < 0.95]
        rows.append((f"Hello, {' and '.join(said) or 'a question'}{random.choice(ENDINGS)}", tags))
    return pd.DataFrame(
        [(text, ";".join(tags)) for text, tags in rows], columns=["message", "tags"]
    )


points = pd.DataFrame({"x1": [1, 3, 0, 4], "x2": [1, 3, 0, 5], "y": [-1, 1, -1, 1]})
tables = {
    "tickets": tickets(200),
    "new_tickets": tickets(4).drop(columns="urgent"),
    "flats": flats(80),
    "points": points,
}
mg.write_libsvm(*rings(60), FOLDER / "rings.libsvm")
tables |= {"test_tickets": tickets(100), "test_flats": flats(60), "tagged": tagged(120)}
for name, table in tables.items():
    table.to_csv(FOLDER / f"{name}.csv", index=False, lineterminator="\n")
