import pytest

from tests.service.harness import ok, refusal, stored_files

CSV = "age,city\n39,Oslo\n,Lima\n"


@pytest.mark.parametrize(
    "sent",
    [
        {"content": CSV},
        {"content": CSV, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": [CSV[:7].encode(), CSV[7:].encode()]},
        {"files": {"file": ("people.csv", CSV)}},
        {"files": {"file": ("people.jsonl", '{"age": 39, "city": "Oslo"}\n{"age": null, "city": "Lima"}')}},
        {"json": [{"age": 39, "city": "Oslo"}, {"age": None, "city": "Lima"}]},
        {"content": CSV.encode("utf-16"), "headers": {"content-type": "text/csv; charset=utf-16"}},
    ],
)
def test_every_way_to_upload_gives_the_same_table(api, sent):
    dataset = ok(api.post("/v1/datasets?name=people", **sent), 201)
    assert (dataset["name"], dataset["rows"]) == ("people", 2)
    columns = [(column["name"], column["type"], column["missing"]) for column in dataset["columns"]]
    assert columns == [("age", "numeric", 1), ("city", "categorical", 0)]
    assert ok(api.get(f"/v1/datasets/{dataset['id']}")) == dataset
    rows = ok(api.get(f"/v1/datasets/{dataset['id']}/preview"))["rows"]
    assert rows == [{"age": 39, "city": "Oslo"}, {"age": None, "city": "Lima"}]


def test_pages_run_from_newest_to_oldest(api):
    uploaded = [api.upload(CSV) for _ in range(3)]
    first = ok(api.get("/v1/datasets?limit=2"))
    second = ok(api.get("/v1/datasets", params={"limit": 1, "cursor": first["next"]}))
    assert [item["id"] for item in first["items"] + second["items"]] == uploaded[::-1]
    assert ok(api.get("/v1/datasets?limit=1000"))["next"] is None


def test_deleting_removes_the_record_and_the_file(api):
    dataset = api.upload(CSV)
    assert list(api.data_dir.rglob(dataset))
    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert not list(api.data_dir.rglob(dataset))
    assert dataset in refusal(api.get(f"/v1/datasets/{dataset}"), 404)
    refusal(api.delete(f"/v1/datasets/{dataset}"), 404)


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ({"content": b""}, "file"),
        ({"content": "a,b\n1,2\n3,4,5\n6,7\n"}, "ine 3"),
        ({"content": CSV, "params": {"format": "docx"}}, "`format`"),
        ({"content": CSV, "params": {"fromat": "csv"}}, "`fromat`"),
        ({"files": {"upload": ("people.csv", CSV)}}, "`file`"),
        ({"content": CSV, "headers": {"content-type": "multipart/form-data"}}, "boundary"),
    ],
)
def test_a_bad_upload_is_refused_and_leaves_nothing_behind(api, sent, named):
    assert named in refusal(api.post("/v1/datasets", **sent))
    assert not stored_files(api.data_dir)["scratch"]


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_over_the_limit_is_refused(api, chunked):
    body = b"1,2\n" * 5_000_001
    assert "MAX_UPLOAD_BYTES" in refusal(api.post("/v1/datasets", content=iter([body]) if chunked else body), 413)
