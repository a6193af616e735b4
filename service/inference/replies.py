"""The reply to a prediction request, as JSON or as a table."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from starlette.responses import Response

from engine.data.matrix import Matrix
from engine.threads import SOLO, Team
from service.inference.answers import Answers, answer, values_per_row
from service.inference.schemas import Output, PredictOptions
from service.models.bundle import Bundle
from service.monitoring.monitor import note_prediction
from service.settings import Settings
from service.tables.encode import Encoded
from service.tables.errors import LimitError
from service.tables.replies import MEDIA_TYPES, write_table
from service.tables.scoring import read_for_schema

JSON = "application/json"

Reply = tuple[bytes, list[tuple[bytes, bytes]]]
"""A body and its headers."""

_WARNINGS_IN_HEADER = 5


def as_response(reply: Reply) -> Response:
    return Response(reply[0], headers={name.decode(): value.decode() for name, value in reply[1]})


def score(reference: str, bundle: Bundle, inputs: Matrix, output: Output, max_values: int, team: Team) -> Answers:
    """The answers to a request, unless they would be too many for one reply."""
    if inputs.shape[0] * values_per_row(bundle, output) > max_values:
        remedy = "Send fewer rows, use a `predict` job"
        raise LimitError.past("The count of numbers in the reply", "max_reply_values", max_values, remedy)
    answers = answer(bundle, inputs, output, team)
    note_prediction(reference, inputs.shape[0])
    return answers


class Wanted(NamedTuple):
    reference: str
    bundle: Bundle
    output: Output
    media_type: str
    max_values: int

    def reply(self, encoded: Encoded, team: Team = SOLO) -> Reply:
        inputs, warnings = encoded
        answers = score(self.reference, self.bundle, inputs, self.output, self.max_values, team)
        headers = [(b"content-type", self.media_type.encode())]
        if self.media_type == JSON:
            body = answers.as_json(self.reference, warnings)
        else:
            body = write_table(answers.as_columns(), self.media_type)
            headers.append((b"boostyard-model", self.reference.encode()))
            if warnings:
                headers.append((b"boostyard-warnings", json.dumps(warnings[:_WARNINGS_IN_HEADER]).encode()))
        headers.append((b"content-length", b"%d" % len(body)))
        return body, headers

    def reply_to_file(self, file: bytes | Path, options: PredictOptions, settings: Settings) -> Reply:
        encoded = read_for_schema(file, self.bundle.layout.inputs, options, settings, options.absent == "missing")
        with Team(settings.threads) as team:
            return self.reply(encoded, team)


@lru_cache(maxsize=64)
def negotiate(accept: str, offered: tuple[str, ...] = (JSON, *MEDIA_TYPES)) -> str:
    """The offered type that an Accept header likes best, or else the first."""
    best, best_quality = offered[0], 0.0
    for choice in accept.lower().replace(" ", "").split(","):
        media_type, _, parameters = choice.partition(";")
        quality = float(found[1]) if (found := re.search(r"\bq=([01](?:\.\d*)?)", parameters)) else 1.0
        if media_type in offered and quality > best_quality:
            best, best_quality = media_type, quality
    return best
