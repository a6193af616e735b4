"""A linear model by column name, in the units of the input."""

from typing import Any

import numpy as np

from engine.learning import Model
from engine.linear.model import LinearModel
from service.models.layout import Layout

_MOST_NUMBERS_LISTED = 2_000_000


def describe_coefficients(model: Model, layout: Layout) -> dict[str, Any]:
    """The fields that only a linear model's description has."""
    if not isinstance(model, LinearModel):
        return {}
    intercepts = model.biases if layout.has_base_margin else model.biases + model.intercepts
    outputs = slice(None) if len(intercepts) > 1 else 0
    fields = {"intercept": intercepts[outputs].tolist()}
    terms = np.flatnonzero(model.weights.any(axis=1) | (model.weights.size <= _MOST_NUMBERS_LISTED))
    if len(terms) * len(intercepts) > _MOST_NUMBERS_LISTED:
        return fields

    schema, coefficients = layout.features, {}
    positions = model.term_starts.searchsorted(terms, side="right") - 1
    codes = terms - model.term_starts[positions]
    for position, code, value in zip(positions.tolist(), codes, model.weights[terms, outputs].tolist(), strict=True):
        feature = schema.feature(position)
        name = feature.name
        if feature.categories:
            name += f"={feature.categories[code]}"
            while name in coefficients or schema.position(name) is not None:
                name += "_"
        coefficients[name] = value
    return fields | {"coefficients": coefficients}
