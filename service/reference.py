"""Prints the parameter reference, from the same declarations that validate a job."""

import json
from collections.abc import Iterator
from typing import Any

from engine.learners import LEARNERS
from engine.params import CommonParams

_INTRODUCTION = """# Parameters

What a job's `params` may hold. `booster` chooses the learner; any key that it does not take is refused by name, and
null means the default. This page is written by `make openapi` from the declarations in the source.
"""
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_NO_REAL_BOUND = 2**31


def reference() -> str:
    common = CommonParams.model_json_schema()["properties"]
    sections = [_INTRODUCTION, "\n".join(_table("Every learner", CommonParams, {}))]
    sections += ("\n".join(_table(f"`{name}`", each.params, common)) for name, each in LEARNERS.items())
    return "\n".join(sections)


def _table(title: str, params: type[CommonParams], listed_before: dict[str, Any]) -> Iterator[str]:
    yield f"## {title}\n\n| Parameter | Default | Values | Meaning |\n|---|---|---|---|"
    spellings = params.spellings()
    for name, schema in params.model_json_schema()["properties"].items():
        if name != "booster" and schema != listed_before.get(name):
            names = ", ".join(f"`{spelling}`" for spelling, usual in spellings.items() if usual == name)
            default = "" if schema["default"] in (None, []) else f"`{json.dumps(schema['default'])}`"
            yield f"| {names} | {default} | {_values(schema)} | {schema['description']} |"
    yield ""


def _values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_values(choice) for choice in schema["anyOf"] if choice.get("type") != "null")
    if "items" in schema:
        return f"list of {_values(schema['items'])}"
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    bounds = [f"{sign} {schema[key]:,}" for key, sign in _BOUNDS.items() if abs(schema.get(key, 1e99)) < _NO_REAL_BOUND]
    return " ".join([schema["type"], " and ".join(bounds)]).strip()


if __name__ == "__main__":
    print(reference(), end="")
