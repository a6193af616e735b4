"""How a table's columns map onto a model's inputs and targets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Matrix, SparseMatrix
from service.models.schemas import Roles
from service.tables.errors import CellError, ColumnError, quote
from service.tables.labels import Class
from service.tables.schema import FeatureSchema


@dataclass(frozen=True, eq=False)
class Layout:
    features: FeatureSchema
    roles: Roles
    classes: list[Class] | None

    @property
    def has_base_margin(self) -> bool:
        return self.roles.base_margin is not None

    @cached_property
    def inputs(self) -> FeatureSchema:
        """The columns that a row must have: the features, and last the base margin, if there is one."""
        name = self.roles.base_margin
        return self.features if name is None else self.features.with_numeric(name)

    def separate(self, inputs: Matrix, first_row: int = 0) -> tuple[Matrix, Float32s | None]:
        """Encoded `inputs` as features and base margins."""
        if (name := self.roles.base_margin) is None:
            return inputs, None
        if isinstance(inputs, SparseMatrix):
            raise ColumnError(f"The model needs the base margin {quote(name)}. Send a table that has every column.")
        margins = np.ascontiguousarray(inputs[:, -1])
        if (missing := np.isnan(margins)).any():
            row = first_row + int(missing.argmax()) + 1
            raise CellError(f"The base margin {quote(name)} is missing in row {row}. Every row needs one.")
        features = inputs[:, :-1]
        return features if features.flags.f_contiguous else np.ascontiguousarray(features), margins
