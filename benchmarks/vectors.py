"""What vectors add on movies that training never saw, and the memory that wide ones take.

    python benchmarks/vectors.py DATA [--only titles memory] [--seeds 3]

DATA/logs/movielens-1m holds train.parquet, test.parquet, users.csv and movies.csv. The titles are
embedded by sentence-transformers/all-MiniLM-L6-v2, which is downloaded on first use.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cost import measure
from harness import cpu_name, run_peer, table

from deepcross import DCNClassifier

ROWS, LENGTH = 200_000, 768
# What a model is told of a movie besides its title, and the columns that this leaves out.
# No model gets `movie_id`, which says nothing of a new movie.
LEFT_OUT = {"Nothing": ["movie_id", "genres", "year"], "Genres and year": ["movie_id"]}


def split_by_movie(folder: Path) -> list[pd.DataFrame]:
    """Training, validation and test rows, of 80%, 10% and 10% of the movies."""
    ratings = pd.concat(pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    ratings = ratings[ratings["rating"] != 3]
    ratings = ratings.assign(label=ratings["rating"] > 3).drop(columns=["rating", "timestamp"])
    movies = pd.read_csv(folder / "movies.csv")
    movies["year"] = movies["title"].str.extract(r"\((\d{4})\)\s*$")[0].astype(float)
    with tempfile.TemporaryDirectory() as scratch:
        titles, vectors = Path(scratch, "titles.json"), Path(scratch, "vectors.npy")
        titles.write_text(json.dumps(movies["title"].tolist()))
        run_peer("embedder", "embed_titles.py", titles, vectors)
        movies["title"] = list(np.load(vectors))
    movies["part"] = np.digitize(np.random.default_rng(0).random(len(movies)), [0.8, 0.9])
    rows = ratings.merge(pd.read_csv(folder / "users.csv", dtype=str).astype({"user_id": int}))
    rows = rows.merge(movies, on="movie_id")
    return [rows[rows["part"] == part].drop(columns="part") for part in range(3)]


def titles(folder: Path, seeds: int) -> Iterator[list[str]]:
    train, valid, test = split_by_movie(folder)
    print(
        ", ".join(
            f"{len(rows):,} rows of {rows.movie_id.nunique():,} movies"
            for rows in (train, valid, test)
        )
    )
    labels = test["label"].to_numpy()

    def row_losses(ignore: list[str]) -> np.ndarray:
        """Each test row's log loss, averaged over the seeds."""
        losses = []
        for seed in range(seeds):
            model = DCNClassifier(ignore=ignore, random_state=seed).fit(
                train.drop(columns="label"),
                train["label"],
                X_val=valid.drop(columns="label"),
                y_val=valid["label"],
            )
            scores = model.predict_proba(test)[:, 1]
            losses.append(-np.log(np.where(labels, scores, 1 - scores)))
        return np.mean(losses, axis=0)

    for name, left_out in LEFT_OUT.items():
        without, with_titles = row_losses([*left_out, "title"]), row_losses(left_out)
        change = paired_change(with_titles - without, test["movie_id"].to_numpy())
        yield [name, f"{without.mean():.4f}", f"{with_titles.mean():.4f}", change]


def paired_change(differences: np.ndarray, movies: np.ndarray) -> str:
    """The mean difference, with a 95% interval from resampling whole movies."""
    _, groups = np.unique(movies, return_inverse=True)
    sums, rows = np.bincount(groups, differences), np.bincount(groups)
    draws = np.random.default_rng(0).integers(0, len(sums), (2000, len(sums)))
    low, high = np.quantile(sums[draws].sum(axis=1) / rows[draws].sum(axis=1), [0.025, 0.975])
    return f"{differences.mean():+.4f} ({low:+.4f} to {high:+.4f})"


def write_wide_log(path: Path) -> None:
    """A synthetic log in which every row has its own vector, and clicks follow one direction."""
    rng = np.random.default_rng(0)
    direction = rng.normal(size=LENGTH) / np.sqrt(LENGTH)
    with path.open("wb") as file:
        writer = None
        for _ in range(ROWS // 10_000):
            vectors = rng.normal(size=(10_000, LENGTH)).astype(np.float32)
            clicks = rng.random(10_000) < 1 / (1 + np.exp(1 - 1.5 * vectors @ direction))
            rows = pd.DataFrame({"click": clicks, "site": rng.choice(list("abc"), 10_000)})
            if path.suffix == ".parquet":
                part = pa.table(rows.assign(title=list(vectors)))
                writer = writer or pq.ParquetWriter(file, part.schema)
                writer.write(part)
                continue
            rows["title"] = vectors.astype(float).round(6).tolist()
            if path.suffix == ".csv":
                rows.to_csv(file, index=False, header=not file.tell())
            else:
                file.write(rows.to_json(orient="records", lines=True).encode())
        if writer:
            writer.close()


def memory() -> Iterator[list[str]]:
    for name, suffix in [("Parquet", "parquet"), ("CSV", "csv"), ("JSON Lines", "jsonl")]:
        with tempfile.TemporaryDirectory() as scratch:
            log, model = Path(scratch, f"log.{suffix}"), Path(scratch, "model")
            write_wide_log(log)
            train = measure("train", log, "--label", "click", "--out", model)
            yield [name, train, measure("predict", model, log, "--out", Path(scratch, "s.csv"))]


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["titles", "memory"]
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=parts, choices=parts)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print(cpu_name(), end="\n\n")
    if "memory" in args.only:  # First, since a child's peak counts its parent's size at the start.
        print(table(["Format", "`train`", "`predict`"], memory()), end="\n\n")
    if "titles" in args.only:
        header = ["Also known of a movie", "Without titles", "With titles", "Change"]
        print(table(header, titles(args.data / "logs" / "movielens-1m", args.seeds)))


if __name__ == "__main__":
    main()
