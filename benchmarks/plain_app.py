"""The peer for serving: XGBoost behind FastAPI, as people write it. The model file is named by MODEL.

Routes are asynchronous, which is the faster way: it spares FastAPI's hand-over to a thread.
"""

import os
from functools import cache

import numpy as np
import orjson
import pyarrow as pa
import xgboost
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

from benchmarks.plain_model import READERS, PlainModel, train, write

app = FastAPI()
FILE = os.environ["MODEL"]


class Rows(BaseModel):
    rows: list[dict[str, float]]


@cache
def _exported() -> tuple[xgboost.Booster, list[str]]:
    booster = xgboost.Booster({"nthread": 1}, model_file=FILE)
    return booster, list(booster.feature_names or ())


@cache
def _trained() -> PlainModel:
    return PlainModel(FILE)


@app.post("/predict")
async def predict(request: Rows) -> dict[str, list[float]]:
    """For many clients with a row each."""
    booster, names = _exported()
    features = np.array([[row[name] for name in names] for row in request.rows], np.float32)
    return {"predictions": booster.inplace_predict(features).tolist()}


@app.post("/train")
async def fit(format: str, rounds: int, request: Request) -> None:
    body = await request.body()
    train(pa.Table.from_pylist(orjson.loads(body)["rows"]) if format == "json" else READERS[format](body), rounds, FILE)
    _trained.cache_clear()


@app.post("/score")
async def score(format: str, request: Request) -> Response:
    """For one client with any number of rows. The reply has the request's format."""
    body, model = await request.body(), _trained()
    if format == "json":
        predictions = model.score_rows(orjson.loads(body)["rows"])
        return Response(orjson.dumps({"predictions": predictions}, option=orjson.OPT_SERIALIZE_NUMPY))
    if format == "tensor":
        features = np.frombuffer(body, np.float32).reshape(-1, model.booster.num_features())
        return Response(model.predict(features).tobytes())
    return Response(write(model.score_table(READERS[format](body)), format))
