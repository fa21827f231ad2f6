"""Draw the pictures of gallery.md from generated data: `python docs/gallery.py`."""

import io
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from PIL import Image
from sklearn.datasets import make_moons

from gpudbscan import DBSCAN, HDBSCAN, TextClusterer, plot, suggest_eps

FOLDER = Path(__file__).parent / "gallery"
#: The words of each made-up subject, and how many texts it has.
SUBJECTS = {
    "card payment declined refund charge fee": 260,
    "password login reset locked account code": 190,
    "parcel delivery late tracking courier address": 140,
    "battery screen cracked repair warranty phone": 90,
    "flight seat luggage booking delay airport": 50,
}


def save(ax: Axes, name: str) -> None:
    """Save a figure with a palette of 64 colours, which keeps the file small."""
    drawn = io.BytesIO()
    ax.figure.savefig(drawn, dpi=80)
    picture = Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
    picture.save(FOLDER / f"{name}.png", optimize=True)


def one_radius(rng: np.random.Generator) -> None:
    moons, _ = make_moons(1000, noise=0.06, random_state=0)
    X = np.vstack([moons, rng.uniform((-1.5, -1), (2.5, 1.5), (60, 2))])
    save(plot.k_distance(X, 5), "k-distance")
    save(plot.clusters(X, DBSCAN(suggest_eps(X)).fit(X)), "moons")


def uneven_densities(rng: np.random.Generator) -> None:
    turn = rng.uniform(0, 2 * np.pi, 1200)
    ring = rng.normal(3 * np.column_stack([np.cos(turn), np.sin(turn)]), 0.15)
    blobs = [
        rng.normal(centre, width, (count, 2))
        for centre, width, count in [((0, 0), 0.4, 400), ((9, 1), 1.1, 900), ((5, -4), 0.2, 300)]
    ]
    X = np.vstack([ring, *blobs, rng.uniform((-5, -6), (14, 6), (250, 2))])
    model = HDBSCAN("auto").fit(X)
    save(plot.clusters(X, model), "automatic")
    save(plot.hierarchy(model), "hierarchy")


def hot_spots(rng: np.random.Generator) -> None:
    places = rng.normal((40.75, -73.98), (0.02, 0.035), (60, 2))
    crowds = np.repeat(places, rng.integers(40, 800, 60), axis=0)
    streets = rng.normal((40.75, -73.98), (0.02, 0.035), (8000, 2))
    X = np.vstack([rng.normal(crowds, 1e-4), streets])
    model = DBSCAN("25m", min_samples=30, metric="latlon", numbering="size").fit(X)
    save(plot.clusters(X, model), "hot-spots")


def topics(rng: np.random.Generator) -> None:
    texts = [
        " ".join(rng.choice(words.split(), 4, replace=False))
        for words, count in SUBJECTS.items()
        for _ in range(count)
    ]
    save(plot.topics(TextClusterer().fit(texts)), "topics")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for draw in one_radius, uneven_densities, hot_spots, topics:
        draw(np.random.default_rng(0))
