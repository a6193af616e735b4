"""The Open Inference Protocol, through its best-known client. /v1 is the oracle."""

import json
import struct

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.service.harness import new_name, ok


@pytest.fixture(scope="module")
def triton(api):
    with InferenceServerClient(f"127.0.0.1:{api.port}") as client:
        yield client


@pytest.fixture(scope="module")
def numeric(api, frame):
    return api.train(api.upload(frame.drop(columns="colour")))["model"]


def tensor(name, values, **how):
    return InferInput(name, values.shape, np_to_triton_dtype(values.dtype)).set_data_from_numpy(values, **how)


def columns(frame, **how):
    return [tensor(name, frame[name].to_numpy(), **how) for name in reversed(frame.columns)]


def floats(values):
    return np.array(values, np.float32)


def test_health_and_metadata(triton, three_classes):
    name = three_classes.partition("@")[0]
    assert triton.is_server_live() and triton.is_server_ready()
    assert triton.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert triton.is_model_ready(name) and triton.is_model_ready(name, "1")
    assert not (triton.is_model_ready(name, "2") or triton.is_model_ready("nobody"))
    metadata = triton.get_model_metadata(name)
    assert metadata == triton.get_model_metadata(name, "1")
    assert (metadata["name"], metadata["versions"]) == (name, ["1"])
    assert [tuple(each.values()) for each in metadata["inputs"] + metadata["outputs"]] == [
        ("a", "FP32", [-1]),
        ("b", "FP32", [-1]),
        ("colour", "BYTES", [-1]),
        ("predictions", "BYTES", [-1]),
        ("probabilities", "FP32", [-1, 3]),
    ]
    with pytest.raises(InferenceServerException, match=r"\[404\] There is no model 'nobody'"):
        triton.get_model_metadata("nobody")


@pytest.mark.parametrize("binary_data", [True, False])
@pytest.mark.parametrize("n_rows", [0, 1, 30, 600, 60_000])
def test_tensors_get_the_answers_of_rows(api, triton, classifier, numeric, frame, n_rows, binary_data):
    taken = np.arange(n_rows) % len(frame)
    expected = api.predict(classifier, frame)
    result = triton.infer(classifier, columns(frame.iloc[taken], binary_data=binary_data), request_id="r1")
    assert result.as_numpy("predictions").tolist() == [expected["predictions"][row].encode() for row in taken]
    assert_array_equal(result.as_numpy("probabilities"), floats(expected["probabilities"])[taken], strict=True)
    reply = result.get_response()
    assert (reply["id"], f"{reply['model_name']}@{reply['model_version']}") == ("r1", classifier)
    assert json.loads(reply["parameters"]["classes"]) == ["no", "yes"]

    matrix = tensor("anything", floats(frame[["a", "b"]])[taken], binary_data=binary_data)
    result = triton.infer(numeric, [matrix], outputs=[InferRequestedOutput("predictions", binary_data)])
    assert_array_equal(result.as_numpy("predictions"), floats(api.predict(numeric, frame)["predictions"])[taken])


@pytest.mark.parametrize("dtype", [*"bhiqBHIQefd"])
def test_every_width_of_number(api, triton, numeric, dtype):
    for n_rows in 2, 50:
        matrix = np.arange(n_rows * 2).reshape(-1, 2) % 5
        expected = floats(api.predict(numeric, matrix.tolist())["predictions"])
        values = matrix.astype(dtype)
        for inputs in [tensor("x", values)], [tensor("a", values[:, :1]), tensor("b", values[:, 1], binary_data=False)]:
            assert_array_equal(triton.infer(numeric, inputs).as_numpy("predictions"), expected)


@pytest.mark.parametrize("labels", [[False, True], [3, 7], [0.5, 1.5], ["ja", "grün"]])
def test_every_kind_of_feature_and_class(api, triton, labels):
    table = pd.DataFrame({"flag": [True, False] * 30, "day": ["2024-01-31", "2024-03-01", "2025-01-01"] * 20})
    table["size"] = [0.1, 0.1, 0.3, 1000] * 15
    y = np.where(table.flag & (table.day < "2025") | (table["size"] == 0.3), *labels)
    model = api.train(api.upload(table.assign(y=y).to_csv(index=False)), categorical=["size"])["model"]
    expected = api.predict(model, table[:12])
    outputs = [InferRequestedOutput("probabilities"), InferRequestedOutput("predictions", binary_data=False)]
    result = triton.infer(model, columns(table[:12].astype({"size": np.float32})), outputs=outputs)
    assert_array_equal(result.as_numpy("probabilities"), floats(expected["probabilities"]))
    assert json.dumps(result.as_numpy("predictions").tolist()) == json.dumps(expected["predictions"])


@pytest.mark.parametrize("booster", ["gbtree", "gblinear", "ffm"])
def test_every_learner_takes_the_inputs_that_its_metadata_lists(api, triton, dataset, frame, booster):
    sparse = api.upload("".join(f"{row % 2} 0:{row % 2} 2:{row % 5}\n" for row in range(40)), format="libsvm")
    for data, label, rows in (dataset, "y", frame[:1].drop(columns="y")), (sparse, None, None):
        model = api.train(data, label=label, params={"booster": booster})["model"]
        inputs = [tensor("input", floats([[1, np.nan, 0]]))] if rows is None else columns(rows)
        assert {each["name"] for each in triton.get_model_metadata(model)["inputs"]} == {i.name() for i in inputs}
        expected = api.predict(model, [[1, None, 0]] if rows is None else rows, output="margin")["predictions"]
        result = triton.infer(model, inputs, parameters={"output": "margin"})
        assert_array_equal(result.as_numpy("predictions"), floats(expected))


def test_versions_aliases_and_parameters(api, triton, dataset, frame):
    name = new_name()
    for _ in range(2):
        api.train(dataset, model=name)
    ok(api.put(f"/v1/models/{name}/aliases/old", json={"version": 1}))
    for version, number in ("", "2"), ("1", "1"), ("old", "1"):
        assert triton.infer(name, columns(frame[:1]), version).get_response()["model_version"] == number
    options, rows = {"output": "contributions", "absent": "missing"}, frame[:3][["a"]].assign(colour="grün")
    expected, result = api.predict(name, rows, **options), triton.infer(name, columns(rows), parameters=options)
    assert_array_equal(result.as_numpy("predictions"), floats(expected["predictions"]), strict=True)
    assert json.loads(result.get_response()["parameters"]["warnings"]) == expected["warnings"]


def test_null_is_missing_and_data_may_be_nested(api, numeric):
    inputs = [{"name": "x", "datatype": "INT32", "shape": [40, 2], "data": [[1, None], [None, 2]] * 20}]
    [output] = ok(api.post(f"/v2/models/{numeric}/infer", json={"inputs": inputs}))["outputs"]
    expected = api.predict(numeric, inputs[0]["data"])["predictions"]
    assert output == {"name": "predictions", "datatype": "FP32", "shape": [40], "data": expected}


def request(binary=None, body=None, **changes):
    """A good request for the regressor, but for changes to its last tensor."""
    a, b = ({"name": name, "datatype": "FP32", "shape": [1], "data": [1]} for name in "ab")
    colour = {"name": "colour", "datatype": "BYTES", "shape": [1]}
    colour |= {"data": ["red"]} if binary is None else {"parameters": {"binary_data_size": len(binary)}}
    text = json.dumps(
        {"inputs": [a, colour, b | changes] if binary is None else [a, b, colour | changes]} | (body or {})
    )
    headers = {} if binary is None else {"inference-header-content-length": str(len(text))}
    return {"content": text.encode() + (binary or b""), "headers": headers}


def whole(datatype, *row):
    return request(body={"inputs": [{"name": "x", "datatype": datatype, "shape": [1, len(row)], "data": row}]})


RED = struct.pack("<I", 3) + b"red"


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        (request(data=["1"]), "not FP32"),
        (request(data=[True]), "not FP32"),
        (request(data=[1e39]), "not FP32"),
        (request(data=[10**400]), "not FP32"),
        (request(data=[float("inf")]), "'b', row 1"),
        (request(datatype="INT32", data=[1.5]), "not INT32"),
        (request(datatype="INT8", data=[128]), "not INT8"),
        (request(datatype="UINT8", data=[-1]), "not UINT8"),
        (request(datatype="UINT64", data=[2**64 - 1], name="c"), "lacks the feature 'b'"),
        (request(datatype="BOOL", data=[1]), "not BOOL"),
        (request(datatype="BYTES", data=[1]), "not BYTES"),
        (request(datatype="BYTES", data=["one"]), "'b', row 1"),
        (request(datatype=["FP32"]), "`datatype`"),
        *[(request(shape=shape), "`shape`") for shape in (None, [], [-1], [1.5], [1, 1, 1], [10**30])],
        (request(shape=[10**12]), "1 values"),
        (request(shape=[2], data=[1, 2]), "all of [1]"),
        (request(shape=[2, 1], data=[[1, 2], []]), "each list"),
        (request(data=None), "no values"),
        (request(datatype="BYTES", data="1"), "no values"),
        (request(name="a"), "Keep one"),
        (request(name=None), "`name`"),
        (whole("FP32", 1, 2), "3 features"),
        (whole("FP32", 1, 2, 0), "takes text"),
        (request(RED[:-1]), "within a string"),
        (request(RED + b"\0"), "within a string"),
        (request(RED[:-1] + b"\xff"), "UTF-8"),
        (request(RED + RED), "2 values"),
        (request(RED, parameters={"binary_data_size": 8}), "7 bytes are left"),
        (request(RED + b"x", parameters={"binary_data_size": 7}), "no input"),
        (request(RED, datatype="FP32"), "whole number"),
        (request(b"\2", datatype="BOOL"), "not BOOL"),
        (request(RED) | {"headers": {}}, "Inference-Header-Content-Length"),
        (request() | {"headers": {"inference-header-content-length": "999"}}, "Inference-Header-Content-Length"),
        (request() | {"headers": {"content-encoding": "gzip"}}, "compressed"),
        (request() | {"params": {"output": "margin"}}, "`parameters`"),
        (request(body={"parameters": {"output": "shap"}}), "`output`"),
        (request(body={"parameters": 1}), "`parameters`"),
        (request(body={"outputs": [{"name": "probabilities"}]}), "no output"),
        (request(body={"outputs": "predictions"}), "`outputs`"),
        (request(body={"id": 7}), "`id`"),
        (request(body={"inputs": []}), "`inputs`"),
        ({"content": ""}, "JSON"),
        ({"content": "[" * 5000}, "JSON"),
    ],
)
def test_what_does_not_fit_is_a_400(api, regressor, sent, named):
    failure = ok(api.post(f"/v2/models/{regressor}/infer", **sent), 400)
    assert failure.keys() == {"error"}
    assert named in failure["error"]
