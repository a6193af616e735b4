"""A trained model together with all that is needed to feed it and to read its answers."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from engine.errors import ModelFileError
from engine.ffm.model import FfmModel
from engine.formats.native import dump_model, is_native, load_model
from engine.formats.xgboost_export import CategoryNames, at_columns, export_xgboost
from engine.formats.xgboost_import import import_xgboost
from engine.learning import Model
from engine.linear.model import LinearModel
from engine.objectives.base import Objective
from service.models.diagnostics import Diagnostics
from service.models.layout import Layout
from service.models.schemas import Importance, ModelSummary, Roles, Scores
from service.tables.categories import category_name
from service.tables.errors import quote
from service.tables.labels import Class
from service.tables.schema import FeatureSchema, index_in

_ANY_WIDTH = 2**31 - 1  # what has been stored must load, whatever the limits are by then


class _Metadata(BaseModel):
    """The service's part of a model file."""

    features: FeatureSchema
    roles: Roles
    classes: list[Class] | None
    metrics: Scores
    diagnostics: Diagnostics | None = None


def count_classes(objective: Objective) -> int:
    return {"binary": 2, "multiclass": objective.n_outputs}.get(objective.task, 0)


def _has_the_categories_of(model: Model, schema: FeatureSchema) -> bool:
    """Only a linear model has a place for each category, used or not."""
    return not isinstance(model, LinearModel) or np.array_equal(model.category_counts, schema.category_counts)


def _refuse_twin_categories(schema: FeatureSchema) -> None:
    for feature in schema.features:
        for name, count in Counter(map(category_name, feature.categories or ())).most_common(1):
            if count > 1:
                raise ModelFileError(
                    f"The feature {quote(feature.name)} has {count} spellings of {quote(name)}, which are one category "
                    "here. Train on one spelling, or delete `cats` from the file and send codes to predict."
                )


def _as_in_a_data_frame(names: list[str] | None) -> CategoryNames:
    """XGBoost matches a column of integers only against integer names."""
    if names and all(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", name) for name in names):
        return list(map(int, names))
    return names


@dataclass(frozen=True, eq=False)
class Bundle:
    model: Model
    layout: Layout
    metrics: Scores
    diagnostics: Diagnostics | None = None  # on held-out rows

    @classmethod
    def load(cls, data: bytes, max_features: int = _ANY_WIDTH) -> Self:
        """From our own file or from XGBoost's, checked in full."""
        return cls._from_native(data, max_features) if is_native(data) else cls._from_xgboost(data, max_features)

    @classmethod
    def _from_native(cls, data: bytes, max_features: int) -> Self:
        model, fields = load_model(data, max_features)
        try:
            metadata = _Metadata.model_validate(fields)
        except ValidationError:
            raise ModelFileError("The file's description of its columns is damaged. Export it again.") from None
        layout = Layout(metadata.features, metadata.roles, metadata.classes)
        n_classes = count_classes(model.objective)
        if not (
            layout.features.n_features == model.n_features
            and len({feature.name for feature in layout.inputs.features}) == len(layout.inputs.features)
            and _has_the_categories_of(model, layout.features)
            and len(layout.classes or ()) == len(set(map(str, layout.classes or ()))) == n_classes
        ):
            raise ModelFileError("The file's features or classes do not match its model. Export it again.")
        return cls(model, layout, metadata.metrics, metadata.diagnostics)

    @classmethod
    def _from_xgboost(cls, data: bytes, max_features: int) -> Self:
        found = import_xgboost(data, max_features)
        model = found.model
        features = FeatureSchema.for_imported(
            model.n_features, found.feature_names, found.categorical, found.categories
        )
        _refuse_twin_categories(features)
        classes: list[Class] = list(range(count_classes(model.objective)))
        return cls(model, Layout(features, Roles(), classes or None), {})

    def for_serving(self) -> Self:
        """Without what only further training needs, which reads the file again."""
        return replace(self, model=self.model.without_state()) if isinstance(self.model, FfmModel) else self

    def as_native(self) -> bytes:
        layout = self.layout
        metadata = _Metadata(
            features=layout.features,
            roles=layout.roles,
            classes=layout.classes,
            metrics=self.metrics,
            diagnostics=self.diagnostics,
        )
        return dump_model(self.model, orjson.loads(metadata.model_dump_json()))

    def as_xgboost(self) -> bytes:
        schema = self.layout.features
        if schema.sparse and None not in (indices := list(map(index_in, schema.names))):
            model = at_columns(self.model, np.array(indices, np.int32))  # XGBoost reads index N as column N
            return export_xgboost(model, [f"f{index}" for index in range(model.n_features)], [None] * model.n_features)
        categories = [None] * schema.n_indexed + [_as_in_a_data_frame(each.categories) for each in schema.features]
        return export_xgboost(self.model, schema.names, categories, base_margin=self.layout.has_base_margin)

    def summary(self, dataset: str | None = None, job: str | None = None) -> ModelSummary:
        return ModelSummary(
            **self.layout.roles.columns(),
            classes=self.layout.classes,
            params=self.model.params.model_dump(mode="json"),
            rounds=self.model.n_rounds,
            metrics=self.metrics,
            dataset=dataset,
            job=job,
        )

    @cached_property
    def importance(self) -> Importance:
        feature, totals = self.layout.features.feature, self.model.importance()
        used = np.flatnonzero(np.any(list(totals.values()), axis=0))
        return Importance.model_validate(
            {
                kind: {feature(at).name: float(amounts[at]) for at in used[np.argsort(-amounts[used], kind="stable")]}
                for kind, amounts in totals.items()
            }
        )
