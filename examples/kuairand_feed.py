"""Writes `feed.parquet` for `kuairand_feed.yaml`: `python kuairand_feed.py KUAIRAND_FOLDER`.

It adds to each impression its other outcomes, the user's histories, and a vector for the video.
Histories end before the log begins, so nothing here looks ahead.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.linalg import svds

LENGTH = 16


def video_vectors(history: pd.DataFrame) -> pd.Series:
    """Videos that the same users watched get like vectors."""
    watched = history.watch_seq.explode().dropna().astype(int)
    matrix = coo_array((np.ones(len(watched)), (watched.index, watched)))
    vectors = svds(matrix, LENGTH, random_state=0)[2].T[np.unique(watched)]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    return pd.Series(list(vectors.astype(np.float32)), np.unique(watched))


def feed(folder: Path) -> pd.DataFrame:
    key, history = ["user_id", "video_id", "time_ms"], pd.read_parquet(folder / "history.parquet")
    outcomes = pd.read_csv(folder / "log.csv.gz").drop_duplicates(key)
    outcomes["watch_seconds"] = outcomes.play_time_ms / 1000
    rows = pd.read_parquet(folder / "impressions.parquet")
    rows = rows.merge(outcomes[[*key, "long_view", "is_like", "watch_seconds"]], on=key)
    rows = rows.merge(history, on="user_id", how="left")
    return rows.assign(video_vector=rows.video_id.map(video_vectors(history)))


if __name__ == "__main__":
    feed(Path(sys.argv[1])).to_parquet(Path(__file__).with_name("feed.parquet"), index=False)
