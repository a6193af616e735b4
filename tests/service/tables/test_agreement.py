import numpy as np
import pytest

from service.tables.agreement import require_read_alike
from service.tables.encode import encode_table
from service.tables.errors import ColumnError
from service.tables.options import Limits, ReadOptions
from service.tables.scoring import read_for_schema

TEXT = {"categorical": ["x"]}


def file_of(cells):
    return "x\tn\n" + "".join(f"{cell}\t1\n" for cell in cells.split())


@pytest.mark.parametrize(
    ("trained", "scored", "remedy"),
    [
        ("NA FR", "NA NA", TEXT),
        ("NA FR 1", "NA 1", TEXT),
        ("NA FR 01", "NA 01", TEXT),
        ("None yes no maybe", "None yes no", TEXT),
        ("None red 2024-01-31", "None 2024-01-31", TEXT),
        ("$5 (2) red blue", "$5 (2)", TEXT),
        ("1.5 1.50 red blue", "1.50", TEXT),
        ("Yes YES no red", "Yes YES no", TEXT),
        ("yes false red", "yes false", TEXT),
        ("01/02/2024 13/02/2024 red blue", "01/02/2024 13/02/2024", TEXT),
        ("1.234,5 2,5", "1.234 2.345", {"decimal": ","}),
        ("01/31/2024 02/01/2024", "01.02.2024", {"date_order": "mdy"}),
        ("red blue 1 2", "1 2.0 NA", None),
        ("red blue 007 1", "1", None),
        ("yes no maybe", "yes no NA", None),
        ("True False maybe", "TRUE false", None),
        ("2024-01-31 red blue", "2024-01-31", None),
        ("1,5 2,5", "1.5 2.25", None),
        ("01/31/2024 02/01/2024", "2024-02-01", None),
    ],
)
def test_a_dataset_reads_as_its_file_does_or_is_refused(fit, upload, trained, scored, remedy):
    schema, file = fit(file_of(trained)), file_of(scored)
    if remedy:
        with pytest.raises(ColumnError, match=f"Column 'x'.*`{next(iter(remedy))}"):
            require_read_alike(schema, upload(file)[0])
    summary, table = upload(file, **remedy or {})
    require_read_alike(schema, summary)
    direct, _ = read_for_schema(file.encode(), schema, ReadOptions(), Limits())
    np.testing.assert_array_equal(encode_table(schema, table)[0], direct)
