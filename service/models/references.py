"""Names of models, and references to their versions."""

import re
from functools import partial
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field

from service.errors import InvalidInputError

PRODUCTION = "production"

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}"
_ALIAS = r"[A-Za-z][A-Za-z0-9_.-]{0,63}"
_REFERENCE = re.compile(rf"({_NAME})(?:@(?:([0-9]{{1,9}})|({_ALIAS})))?")


class Reference(NamedTuple):
    """With neither version nor alias, it means the alias `production` if that is set, or else the newest version."""

    name: str
    version: int | None = None
    alias: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _REFERENCE.fullmatch(text)):
            raise InvalidInputError(f"{text[:200]!r} is not a model reference. Write name, name@3 or name@alias.")
        name, version, alias = found.groups()
        return cls(name, int(version) if version else None, alias)


def _check(pattern: str, rule: str, text: str) -> str:
    if not re.fullmatch(pattern, text):
        raise ValueError(f"{text[:200]!r} will not do. {rule}")
    return text


_NAME_RULE = "A model's name has up to 128 letters, digits, '_', '.' and '-', and starts with a letter or digit."
_ALIAS_RULE = "An alias has up to 64 letters, digits, '_', '.' and '-', and starts with a letter."

ModelName = Annotated[
    str, AfterValidator(partial(_check, _NAME, _NAME_RULE)), Field(json_schema_extra={"pattern": f"^{_NAME}$"})
]
AliasName = Annotated[
    str, AfterValidator(partial(_check, _ALIAS, _ALIAS_RULE)), Field(json_schema_extra={"pattern": f"^{_ALIAS}$"})
]
