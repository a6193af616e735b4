"""What was understood of an upload. It is the reply to the user, and is kept beside the stored table."""

from pydantic import BaseModel, Field

from service.tables.options import ColumnType, DateOrder, DecimalMark, Format


class Statistics(BaseModel):
    min: int | float | str | None = None
    max: int | float | str | None = None
    mean: float | None = None
    distinct: int | None = Field(None, description="Of a column of text, where there are at most 1,000.")
    top: dict[str, int] | None = Field(None, description="The commonest values of such a column, with their counts.")


class ColumnSummary(BaseModel):
    name: str
    type: ColumnType
    missing: int
    statistics: Statistics = Field(default_factory=Statistics)
    decimal: DecimalMark | None = Field(None, description="The decimal mark that the file used.")
    date_order: DateOrder | None = Field(None, description="Whether the file put the day or the month first.")
    assumed: bool = Field(False, description="Whether no option and no cell of the column settled that mark or order.")
    read_as: dict[str, str | None] = Field(
        default_factory=dict, description="Words that are stored as others, or, like NA, as missing."
    )


class Understood(BaseModel):
    """How the file was laid out."""

    format: Format
    gzip: bool = False
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    other_sheets: list[str] = []
    header: bool | None = None
    skipped_rows: int = Field(0, description="Title and blank rows above the table.")
    skipped_footer: int = 0
    empty_rows: int = Field(0, description="Rows of empty cells, which were left out.")
    dropped_columns: list[str] = Field([], description="A pandas index, and columns with neither name nor values.")
    missing: list[str] = Field([], description="Further spellings of missing. Models trained on it keep them.")


class SparseSummary(BaseModel):
    """The features of a LIBSVM or libffm file, which are not listed as columns."""

    label: str = Field("label", description="The column that holds the file's own label.")
    group: str | None = Field(None, description="The column that holds `qid`, if the file has it.")
    entries: int
    named: bool = Field(False, description="Whether features are names rather than indices.")
    first_index: int = Field(0, description="1 if index 0 never occurs.")
    n_features: int | None = Field(None, description="From the first index to the largest; null for names.")


class TableSummary(BaseModel):
    rows: int
    columns: list[ColumnSummary]
    warnings: list[str] = []
    understood: Understood
    sparse: SparseSummary | None = None
