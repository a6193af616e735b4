import numpy as np
import pandas as pd
import pytest

from tests.service.backends import new_postgres
from tests.service.harness import Server


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """One server for every test that does not harm it."""
    with Server(tmp_path_factory.mktemp("api"), max_reply_values=200_000, max_upload_bytes=20_000_000) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """Of an empty database."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/test.db"
    else:
        with new_postgres() as url:
            yield url


@pytest.fixture(scope="session")
def frame():
    """Three features and a numeric label `y`. Do not change it in place."""
    random = np.random.default_rng(1)
    a, b = random.integers(0, 50, (2, 600)) / 10
    colour = random.choice(["red", "green", "blue"], 600)
    y = a - b + 3 * (colour == "red") + random.normal(0, 0.3, 600)
    return pd.DataFrame({"a": a, "b": np.where(random.random(600) < 0.1, np.nan, b), "colour": colour, "y": y})


@pytest.fixture(scope="session")
def dataset(api, frame):
    return api.upload(frame)


@pytest.fixture(scope="session")
def regressor(api, dataset):
    return api.train(dataset)["model"]


@pytest.fixture(scope="session")
def classifier(api, frame):
    return api.train(api.upload(frame.assign(y=np.where(frame.y > 1, "yes", "no"))))["model"]


@pytest.fixture(scope="session")
def three_classes(api, frame):
    return api.train(api.upload(frame.assign(y=pd.cut(frame.y, 3, labels=["low", "mid", "high"]).astype(str))))["model"]
