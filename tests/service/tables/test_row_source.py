import numpy as np
import pyarrow as pa
import pytest

from engine.threads import Team
from service.tables.encode import encode_table
from service.tables.mapped import MappedTable
from service.tables.row_source import row_source
from service.tables.schema import Feature, FeatureSchema

N_ROWS = 1000


def stored(table, path, on_read=lambda: None):
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=97)
    return MappedTable(path, on_read)


def dense(rng):
    def gaps(values):
        return pa.array(values, mask=rng.random(N_ROWS) < 0.2)

    columns = {
        "Wide": gaps(rng.standard_normal(N_ROWS)),
        "whole": gaps(2**60 + 2**36 + rng.integers(-2, 3, N_ROWS)),  # rounds differently unless by way of float64
        "word": gaps(rng.choice(["a", "b", "new"], N_ROWS)),
        "narrow": gaps(rng.random(N_ROWS, np.float32)),
        "code": gaps(rng.integers(5, 8, N_ROWS)),
        "unused": gaps(rng.random(N_ROWS)),
    }
    features = [Feature(name=name) for name in ("narrow", "whole", "wide")]
    features.insert(1, Feature(name="word", type="categorical", categories=["a", "b"]))
    features.append(Feature(name="code", type="categorical", categories=["5", "7"]))
    return pa.table(columns), FeatureSchema(features=features)


def sparse(rng):
    indices = [np.flatnonzero(rng.random(9) < 0.3).tolist() for _ in range(N_ROWS)]
    values = pa.array([rng.random(len(row)).tolist() for row in indices], pa.list_(pa.float32()))
    return pa.table({"features": indices, "values": values}), FeatureSchema(n_indexed=9, sparse=True)


@pytest.mark.parametrize("make", [dense, sparse])
@pytest.mark.parametrize("choice", ["all", "some", "shuffled"])
def test_any_run_of_chosen_rows_is_encoded_as_the_whole_table_would_be(make, choice, rng, tmp_path):
    table, schema = make(rng)
    some = rng.permutation(np.r_[:200, 500:N_ROWS])[:600].astype(np.uint32)
    rows = {"all": None, "some": np.sort(some), "shuffled": some}[choice]
    chosen = table if rows is None else table.take(rows)
    with Team(2) as team:
        source = row_source(stored(table, tmp_path / "table"), schema, rows, tmp_path, team)
        for start, stop in (0, len(chosen)), (0, 1), (97, 194), (150, 433), (len(chosen) - 1, len(chosen)):
            np.testing.assert_equal(source.read(start, stop), encode_table(schema, chosen[start:stop])[0])


def test_a_read_can_be_abandoned_between_row_groups(rng, tmp_path):
    table, schema = dense(rng)
    allowed = [True] * 15  # opening the table takes eleven
    source = row_source(stored(table, tmp_path / "table", allowed.pop), schema, None, tmp_path, Team(1))
    with pytest.raises(IndexError, match="empty list"):
        source.read(0, N_ROWS)
