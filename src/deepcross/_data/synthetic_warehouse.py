"""The synthetic ad log as a warehouse keeps it: days of ids, and a table of users and of ads."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from deepcross._data.synthetic import ad_log
from deepcross._files import atomic_write

FIRST_DAY, DAYS = np.datetime64("2024-03-01"), 9
_TABLES = {
    "users.csv": ("user_id", ["country", "age_group", "interests"]),
    "ads.csv": ("ad_id", ["ad_category", "ad_format"]),
}
_OFFERS = ["Deals on", "New in", "The best of", "Last chance:", "Save on"]


def write_warehouse(folder: Path, rows_per_day: int) -> None:
    """Write logs/date=2024-03-01/part-0.parquet and so on, users.csv and ads.csv."""
    log = ad_log(rows_per_day * DAYS, seed=2)
    for name, (key, columns) in _TABLES.items():
        grouped = log.group_by(key, use_threads=False).aggregate([(c, "first") for c in columns])
        table = grouped.rename_columns([key, *columns]).sort_by(key)
        if key == "ad_id":
            offers = pa.array(_OFFERS).take(table[key].to_numpy() % len(_OFFERS))
            titles = pc.binary_join_element_wise(offers, table["ad_category"], " ")
            table = table.append_column("title", titles)
        with atomic_write(folder / name) as draft:
            pyarrow.csv.write_csv(table, draft)
        log = log.drop_columns(columns)
    seconds = np.arange(rows_per_day) * 86_400 // rows_per_day
    for number in range(DAYS):
        day = FIRST_DAY + number
        rows = log.slice(number * rows_per_day, rows_per_day)
        rows = rows.add_column(1, "time", pa.array(day.astype("datetime64[s]") + seconds))
        with atomic_write(folder / "logs" / f"date={day}" / "part-0.parquet") as draft:
            pq.write_table(rows, draft)
