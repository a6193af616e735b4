"""The peer for whole trips: Arrow's readers, numpy and XGBoost, with no checks at all.

`python -m benchmarks.plain_model MODEL ROWS.csv` prints predictions, as a user's own script would.
"""

import json
import sys
from collections.abc import Callable
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import xgboost

_FEW_ROWS = 100
READERS: dict[str, Callable[[Any], pa.Table]] = {
    "csv": lambda data: pyarrow.csv.read_csv(pa.BufferReader(data)),
    "parquet": lambda data: pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read(),
    "arrow": lambda data: pa.ipc.open_stream(data).read_all(),
}


def write(table: pa.Table, format: str) -> bytes:
    sink = pa.BufferOutputStream()
    writers = {"csv": pyarrow.csv.CSVWriter, "parquet": pyarrow.parquet.ParquetWriter, "arrow": pa.ipc.new_stream}
    with writers[format](sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


class PlainModel:
    def __init__(self, file: str) -> None:
        self.booster = xgboost.Booster(model_file=file)
        self._solo = xgboost.Booster({"nthread": 1}, model_file=file)
        self._encoder = _Encoder(json.loads(self.booster.attr("columns") or ""))

    def predict(self, features: Any) -> Any:
        """A few rows are not worth waking a thread for."""
        return (self.booster if len(features) > _FEW_ROWS else self._solo).inplace_predict(features)

    def score_table(self, table: pa.Table) -> pa.Table:
        return pa.table({"prediction": self.predict(self._encoder.table(table))})

    def score_rows(self, rows: list[dict[str, Any]]) -> Any:
        return self.predict(self._encoder.rows(rows))


def train(table: pa.Table, rounds: int, file: str) -> None:
    """The label is `y`, and the columns whose names start with `date` hold dates."""
    columns = {
        name: pc.unique(table[name]).to_pylist() if table[name].type == pa.string() and name[:4] != "date" else None
        for name in table.drop_columns("y").column_names
    }
    types = ["c" if categories else "q" for categories in columns.values()]
    features = _Encoder(columns).table(table)
    rows = xgboost.QuantileDMatrix(features, table["y"].to_numpy(), feature_types=types, enable_categorical=True)
    booster = xgboost.train({"eta": 0.1}, rows, rounds)
    booster.set_attr(columns=json.dumps(columns))
    booster.save_model(file)


class _Encoder:
    def __init__(self, columns: dict[str, list[str] | None]) -> None:
        self._names, self._values_of = list(columns), itemgetter(*columns)
        self._categories = {name: pa.array(words) for name, words in columns.items() if words}
        self._lookups: dict[int, Callable[[str], Any]] = {}
        for at, (name, words) in enumerate(columns.items()):
            if words:
                self._lookups[at] = {word: code for code, word in enumerate(words)}.get
            elif name.startswith("date"):
                self._lookups[at] = lambda text: datetime.fromisoformat(f"{text}Z").timestamp()

    def table(self, table: pa.Table) -> Any:
        columns = table.select(self._names).columns
        for at in self._lookups:
            words = self._categories.get(self._names[at])
            columns[at] = pc.index_in(columns[at], words) if words else columns[at].cast("timestamp[s]").cast("int64")
        batches = pa.table(columns, self._names).to_batches()
        return np.concatenate([batch.to_tensor(null_to_nan=True) for batch in batches], dtype=np.float32)

    def rows(self, rows: list[dict[str, Any]]) -> Any:
        values = list(map(self._values_of, rows))
        if not self._lookups:
            return np.array(values, np.float32)
        columns: list[Any] = list(zip(*values, strict=True))
        for at, lookup in self._lookups.items():
            columns[at] = list(map(lookup, columns[at]))
        return np.array(columns, np.float32).T


if __name__ == "__main__":
    scored = PlainModel(sys.argv[1]).score_table(READERS["csv"](Path(sys.argv[2]).read_bytes()))
    sys.stdout.buffer.write(write(scored, "csv"))
