import pytest

from tests.docs.pages import ROOT
from tests.docs.reader import Reader
from tests.service.backends import dead_port
from tests.service.harness import Server, ok


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with (folder / "log").open("w") as log, Server(folder / "data", log) as server:
        yield server


@pytest.fixture(scope="session")
def houses(server):
    """The dataset of the quick start, from which `houses@1` is trained."""
    dataset = server.upload((ROOT / "examples" / "houses.csv").read_bytes())
    server.train(dataset, label="price", model="houses")
    return dataset


@pytest.fixture
def reader(server, houses, tmp_path):
    with dead_port() as port:
        yield Reader(server, houses, tmp_path, port)
    for version in ok(server.get("/v1/models"))["items"]:
        for alias in version["aliases"]:
            server.delete(f"/v1/models/{version['name']}/aliases/{alias}").raise_for_status()
        if version["model"] != "houses@1":
            server.delete(f"/v1/models/{version['model']}").raise_for_status()
