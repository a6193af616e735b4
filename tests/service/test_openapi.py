import json
import re
import subprocess
import sys
from pathlib import Path

from engine.learners import LEARNERS
from tests.service.harness import ok

COMMITTED = (Path(__file__).parents[2] / "openapi" / "openapi.json").read_text()
DOCUMENT = json.loads(COMMITTED)


def test_the_committed_document_is_current():
    printed = subprocess.run([sys.executable, "-m", "service.openapi"], capture_output=True, text=True, check=True)
    assert printed.stdout == COMMITTED, "run `make openapi`"


def test_it_is_served_and_every_reference_resolves(api):
    assert ok(api.get("/openapi.json")) == DOCUMENT
    targets = {f"#/components/schemas/{name}" for name in DOCUMENT["components"]["schemas"]}
    assert set(re.findall(r'"\$ref": "(.*?)"', COMMITTED)) == targets


def test_every_parameter_is_described():
    schemas = DOCUMENT["components"]["schemas"]["TrainRequest"]["properties"]["params"]["anyOf"]
    for schema, booster in zip(schemas, LEARNERS.values(), strict=True):
        assert schema["properties"].keys() == booster.params().model_dump().keys()
        assert all(parameter["description"] for parameter in schema["properties"].values())


def test_every_example_works(api):
    dataset, tried = None, 0
    for path, operations in DOCUMENT["paths"].items():
        for method, operation in operations.items():
            in_path = {
                p["name"]: next(iter(p["examples"].values()))["value"]
                for p in operation.get("parameters", [])
                if "examples" in p
            }
            for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
                for example in body.get("examples", {}).values():
                    value = example["value"]
                    content = value if isinstance(value, str) else json.dumps(value).replace("ds_...", dataset)
                    url = path.format(**in_path) + ("?wait=100" if path == "/v1/jobs" else "")
                    response = api.request(method, url, content=content, headers={"content-type": media_type})
                    assert response.is_success, response.text
                    assert response.json().get("status", "succeeded") == "succeeded"
                    dataset, tried = dataset or response.json()["id"], tried + 1
    assert tried == 11
