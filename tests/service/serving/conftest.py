import json

import pytest

from tests.service.harness import Server, until

API_KEY, PREDICT_KEY = "api-key-1f3a9c", "predict-key-77b2e0"


class Guarded(Server):
    """Has both keys and two API processes, and logs every request."""

    def lines(self, **wanted):
        complete = (self.data_dir / "log").read_text().split("\n")[:-1]
        return [line for line in map(json.loads, complete) if wanted.items() <= line.items()]

    def wait_for_processes(self, n_started):
        until(lambda: len(self.lines(message="Application startup complete.")) == n_started, seconds=120)


@pytest.fixture(scope="package")
def guarded(tmp_path_factory, frame):
    """Its model `m` has the versions 1 and 2."""
    folder = tmp_path_factory.mktemp("guarded")
    settings = {"api_key": API_KEY, "predict_key": PREDICT_KEY, "api_processes": 2, "access_log": True}
    with (folder / "log").open("ab") as log, Guarded(folder, log, **settings) as server:
        dataset = server.upload(frame)
        for rounds in 1, 10:
            server.train(dataset, model="m", num_boost_round=rounds)
        server.wait_for_processes(2)
        yield server
