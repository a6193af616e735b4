"""Write a small store that every later release must open: python -m tests.service.durability.make_sample_store FOLDER

Run it once for each new format version, into sample_stores/VERSION. Never change a sample that has been released.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from tests.service.harness import Server, ok, until


def uploads():
    """By name: a file, its format and its label."""
    random = np.random.default_rng(0)
    size, colour = random.integers(0, 50, 60) / 10, random.choice(["red", "grün", "blue"], 60)
    table = pd.DataFrame(
        {
            "size": np.where(random.random(60) < 0.1, np.nan, size),
            "count": random.integers(0, 2**40, 60),
            "colour": colour,
            "is_new": random.random(60) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 400, 60), "D"),
            "y": np.where(size + (colour == "red") > 3, "yes", "no"),
        }
    )
    pairs = random.integers(0, 4, (60, 2))
    return {
        "csv": (table.to_csv(index=False, sep=";", decimal=","), "y"),
        "parquet": (table.assign(y=size).to_parquet(index=False), "y"),
        "libsvm": ("".join(f"{a} qid:{at // 6} {1 + a}:0.5 {7 + b}:2\n" for at, (a, b) in enumerate(pairs)), None),
        "libffm": ("".join(f"{(a + b) % 2} user:u{a}:1 item:i{b}:1\n" for a, b in pairs), None),
    }


def fill(server):
    """Returns requests, each with the reply that it must go on getting, and a job that is under way."""
    asked, datasets = [], {}

    def ask(method, url, content=None):
        asked.append({"method": method, "url": url, "content": content})

    boosters = {"csv": ["gbtree", "gblinear", "ffm"], "parquet": ["gbtree"], "libsvm": ["gbtree"], "libffm": ["ffm"]}
    for kind, (content, label) in uploads().items():
        dataset = datasets[kind] = server.upload(content, name=kind, format=kind)
        ask("GET", f"/v1/datasets/{dataset}")
        ask("GET", f"/v1/datasets/{dataset}/preview?rows=3")
        for booster in boosters[kind]:
            job = server.train(dataset, label=label, model=kind, params={"booster": booster}, num_boost_round=5)
            ask("GET", f"/v1/jobs/{job['id']}")
            ask("POST", f"/v1/models/{job['model']}/evaluate", json.dumps({"dataset": dataset}))
            if isinstance(content, str):
                rows = "".join(content.splitlines(keepends=True)[:6])
                ask("POST", f"/v1/models/{job['model']}/predict?format={kind}", rows)
    ok(server.put("/v1/models/csv/aliases/production", json={"version": 2}))
    ask("GET", "/v1/models/csv")
    scoring = {"kind": "predict", "dataset": datasets["libffm"], "model": "libffm"}
    ask("GET", f"/v1/jobs/{ok(server.post('/v1/jobs?wait=100', json=scoring), 202)['id']}/result")

    replies = [{"request": request, "reply": content_of(server.request(**request))} for request in asked]
    endless = {"params": {"booster": "gblinear"}, "num_boost_round": 1_000_000, "time_limit_seconds": 2}
    unfinished = ok(server.submit(datasets["csv"], model="unfinished", **endless), 202)["id"]
    until(lambda: server.job(unfinished)["progress"]["round"])
    return {"unfinished": unfinished, "replies": replies}


def content_of(response):
    assert response.status_code == 200, response.text
    return response.json() if "json" in response.headers["content-type"] else response.text


def main(folder):
    (folder := Path(folder)).mkdir(parents=True)
    with Server(folder) as server:
        expected = fill(server)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    shutil.rmtree(folder / "scratch")
    (folder / "boostyard.db-reserve").unlink()
    with closing(sqlite3.connect(folder / "boostyard.db")) as database:
        database.execute("VACUUM")


if __name__ == "__main__":
    main(*sys.argv[1:])
