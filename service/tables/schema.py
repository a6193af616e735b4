"""The features that a model was trained on, and all that is needed to read them the same way again."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AwareDatetime, BaseModel, Field

from engine.arrays import Int32s
from engine.budget import UNLIMITED, Budget
from engine.data.matrix import MAX_CATEGORIES
from service.tables.categories import Dictionary, category_name, count_categories, sort_categories
from service.tables.errors import ColumnError, quote, quote_some
from service.tables.mapped import AnyTable
from service.tables.options import ColumnType, DateOrder, DecimalMark
from service.tables.stored import FEATURES
from service.tables.summary import ColumnSummary, SparseSummary, TableSummary

_INDEXED_NAME = re.compile(r"f(0|[1-9][0-9]{0,9})")
_BYTES_PER_NAME = 200  # a Python string, its count, and their places in a dictionary and a list


class Feature(BaseModel):
    name: str
    type: ColumnType = "numeric"
    categories: list[str] | None = Field(None, description="In code order. Null if the values are the codes.")
    rare_categories: int = Field(0, description="How many the dictionary had no room for.")
    origin: AwareDatetime | None = Field(None, description="The engine sees a datetime as seconds since this.")
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None

    @cached_property
    def dictionary(self) -> Dictionary:
        return Dictionary(self.categories or [], self.decimal, self.date_order)


class FeatureSchema(BaseModel):
    """Features in matrix order: a run of `n_indexed` numeric ones called fN, which are not listed, then `features`."""

    features: list[Feature] = []
    n_indexed: int = Field(0, ge=0)
    first_index: int = Field(0, ge=0, le=1)
    sparse: bool = Field(False, description="Trained on LIBSVM or libffm data.")
    keeps_fields: bool = Field(False, description="The model wants each libffm entry's field.")
    imported: bool = Field(False, description="From XGBoost, whose trees send an unseen category left.")
    missing: list[str] = Field([], description="The training file's own spellings of missing.")
    delimiter: str | None = Field(None, description="The training file's, if it was a CSV.")

    @classmethod
    def for_imported(
        cls,
        n_features: int,
        names: Sequence[str] | None = None,
        categorical: Sequence[bool] | None = None,
        categories: Sequence[Sequence[str | int] | None] | None = None,
    ) -> Self:
        """The schema of an XGBoost model. A categorical feature with no category names takes integer codes."""
        flags = [] if categorical is None else list(categorical)
        if not names and not any(flags):
            return cls(n_indexed=n_features, imported=True)
        features = [Feature(name=name) for name in names or (f"f{position}" for position in range(n_features))]
        if len({feature.name for feature in features}) != n_features:
            raise ColumnError(f"The model must name each of its {n_features} features once. Export it again.")
        for position in np.flatnonzero(flags).tolist():
            features[position].type = "categorical"
            if categories and (named := categories[position]):
                features[position].categories = [str(name).strip() for name in named]
        return cls(features=features, imported=True)

    @property
    def n_features(self) -> int:
        return self.n_indexed + len(self.features)

    @cached_property
    def names(self) -> list[str]:
        indexed = [f"f{self.first_index + position}" for position in range(self.n_indexed)]
        return indexed + [feature.name for feature in self.features]

    @property
    def types(self) -> list[ColumnType]:
        numeric: list[ColumnType] = ["numeric"]
        return numeric * self.n_indexed + [feature.type for feature in self.features]

    @cached_property
    def is_numeric(self) -> bool:
        return all(feature.type == "numeric" for feature in self.features)

    @property
    def category_counts(self) -> Int32s:
        """As `Examples` takes them: 0 for a feature that is not categorical."""
        counts = np.zeros(self.n_features, np.int32)
        counts[self.n_indexed :] = [len(feature.categories or ()) for feature in self.features]
        return counts

    @cached_property
    def token_fields(self) -> Int32s:
        """For features called `field:name`, each one's field as a number."""
        return np.unique([name.partition(":")[0] for name in self.names], return_inverse=True)[1].astype(np.int32)

    @property
    def warnings(self) -> list[str]:
        """What the job that fitted this schema should report."""
        return [
            f"Column {quote(feature.name)} has more than {MAX_CATEGORIES:,} categories; "
            f"the rarest {feature.rare_categories:,} count as missing."
            for feature in self.features
            if feature.rare_categories
        ]

    def with_numeric(self, name: str) -> Self:
        """This schema and one more, last, column, such as a base margin."""
        fields = {field: getattr(self, field) for field in type(self).model_fields}
        decimal = next((feature.decimal for feature in self.features if feature.decimal), None)
        return type(self)(**fields | {"features": [*self.features, Feature(name=name, decimal=decimal)]})

    def feature(self, position: int) -> Feature:
        if position < self.n_indexed:
            return Feature(name=f"f{self.first_index + position}")
        return self.features[position - self.n_indexed]

    def position(self, name: str) -> int | None:
        """Where the feature of exactly this name is."""
        if (
            self.n_indexed
            and (number := index_in(name)) is not None
            and 0 <= number - self.first_index < self.n_indexed
        ):
            return number - self.first_index
        return self._listed.get(name)

    def has(self, name: str) -> bool:
        return name in self._listed or (folded := _fold(name)) in self._folded or self.position(folded) is not None

    def match(self, columns: Sequence[str], absent_is_missing: bool, subject: str = "The table") -> dict[int, int]:
        """For each feature's position, which of `columns` holds it. Case and outer spaces are forgiven."""
        plain = {self._listed[name]: column for column, name in enumerate(columns) if name in self._listed}
        if len(plain) == self.n_features and len(set(columns)) == len(columns):
            return plain
        found: dict[int, list[int]] = defaultdict(list)
        others: list[int] = []
        for column, name in enumerate(columns):
            position = self.position(name)
            (others if position is None else found[position]).append(column)
        exact = set(found)
        for column in others if len(exact) < self.n_features else ():
            folded = _fold(columns[column])
            alike = self._folded.get(folded) or [self.position(folded)]
            unmatched = [position for position in alike if position is not None and position not in exact]
            if len(unmatched) == 1:
                found[unmatched[0]].append(column)
        for position, holders in found.items():
            if len(holders) > 1:
                raise ColumnError(
                    f"{subject} has {quote_some([columns[column] for column in holders])}, which all match the "
                    f"feature {quote(self.feature(position).name)}. Keep one."
                )
        if len(found) < self.n_features and not absent_is_missing:
            absent = [name for position, name in enumerate(self.names) if position not in found]
            close = get_close_matches(absent[0][:100], [columns[column][:100] for column in others[:2000]], 1)
            raise ColumnError(
                f"{subject} lacks the feature {quote_some(absent)}{f' (it has {quote(close[0])})' if close else ''}. "
                "Name every feature, with null or an empty cell for missing, or add `absent=missing`."
            )
        return {position: holders[0] for position, holders in found.items()}

    @cached_property
    def _listed(self) -> dict[str, int]:
        return {feature.name: position for position, feature in enumerate(self.features, self.n_indexed)}

    @cached_property
    def _folded(self) -> dict[str, list[int | None]]:
        alike: dict[str, list[int | None]] = {}
        for name, position in self._listed.items():
            alike.setdefault(_fold(name), []).append(position)
        return alike


def index_in(name: str) -> int | None:
    """N, for the name fN."""
    match = _INDEXED_NAME.fullmatch(name)
    return int(match[1]) if match else None


def _fold(name: str) -> str:
    return category_name(name.strip().casefold())


def fit_schema(
    table: AnyTable,
    summary: TableSummary,
    features: Sequence[str] | None,
    categorical: Sequence[str] = (),
    budget: Budget = UNLIMITED,
) -> FeatureSchema:
    """Learn dictionaries and origins from training rows. A sparse table needs no `features`: it then uses them all."""
    if summary.sparse:
        if categorical:
            raise ColumnError("The features of LIBSVM and libffm data are numbers. Leave out `categorical`.")
        return _fit_sparse(table, summary.sparse, features)
    columns = {column.name: column for column in summary.columns}
    forced = set(categorical)
    if unknown := [name for name in (*(features or ()), *categorical) if name not in columns]:
        raise ColumnError(f"The dataset has no column {quote_some(unknown)}. It has {quote_some(list(columns))}.")
    fitted = [_fit_feature(table, columns[name], name in forced, budget) for name in features or ()]
    if not fitted:
        raise ColumnError("No column is left to learn from. Upload a table with a column besides the label.")
    return FeatureSchema(features=fitted, missing=summary.understood.missing, delimiter=summary.understood.delimiter)


def _fit_feature(table: AnyTable, column: ColumnSummary, categorical: bool, budget: Budget) -> Feature:
    kind = "categorical" if categorical else column.type
    feature = Feature(name=column.name, type=kind, decimal=column.decimal, date_order=column.date_order)

    def check_room(n_names: int, n_rows: int) -> None:
        if _BYTES_PER_NAME * n_names > budget.bytes:  # then name what all rows would need, at this rate
            needed = _BYTES_PER_NAME * n_names * table.num_rows / n_rows
            budget.require(needed, f"the distinct values of {quote(column.name)}, which it could `ignore`")

    if kind == "datetime":
        earliest = filter(None, (pc.min(chunk).as_py() for chunk in _chunks(table, column.name)))
        feature.origin = min(earliest, default=datetime.fromtimestamp(0, UTC)).astimezone(UTC)
    elif kind == "categorical":
        counts = count_categories(_chunks(table, column.name), check_room)
        kept = sorted(counts)
        if len(kept) > MAX_CATEGORIES:
            kept = sorted(kept, key=counts.__getitem__, reverse=True)[:MAX_CATEGORIES]
        feature.categories = sort_categories(kept)
        feature.rare_categories = len(counts) - len(kept)
    return feature


def _chunks(table: AnyTable, name: str) -> Iterator[pa.Array]:
    return (batch.column(0) for batch in table.select([name]).to_batches())


def _fit_sparse(table: AnyTable, sparse: SparseSummary, names: Sequence[str] | None) -> FeatureSchema:
    if sparse.n_features is None:
        tokens = sorted({name for chunk in _chunks(table, FEATURES) for name in pc.unique(chunk.flatten()).to_pylist()})
        whole = FeatureSchema(features=[Feature(name=token) for token in tokens], sparse=True)
    else:
        whole = FeatureSchema(n_indexed=sparse.n_features, first_index=sparse.first_index, sparse=True)
    if not names:
        return whole
    if unknown := [name for name in names if whole.position(name) is None]:
        raise ColumnError(f"The dataset has no feature {quote_some(unknown)}. It has {quote_some(whole.names)}.")
    return FeatureSchema(features=[Feature(name=name) for name in names], sparse=True)
