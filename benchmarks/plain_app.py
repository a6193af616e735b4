"""The peer for serving: XGBoost behind FastAPI, as people write it. The model file is named by MODEL."""

import os

import numpy as np
import xgboost
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
booster = xgboost.Booster({"nthread": 1}, model_file=os.environ["MODEL"])
names = list(booster.feature_names or ())


class Rows(BaseModel):
    rows: list[dict[str, float]]


@app.post("/predict")
async def predict(request: Rows) -> dict[str, list[float]]:
    """Asynchronous, which is the faster way: it spares FastAPI's hand-over to a thread."""
    features = np.array([[row[name] for name in names] for row in request.rows], np.float32)
    return {"predictions": booster.inplace_predict(features).tolist()}
