import pytest


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_a_page_may_load_only_from_its_own_host(api, path):
    directives = dict(each.split(" ", 1) for each in api.get(path).headers["content-security-policy"].split("; "))
    assert (directives["default-src"], directives["frame-ancestors"]) == ("'none'", "'none'")
    assert directives["script-src"] == directives["style-src"] == directives["connect-src"] == "'self'"


def test_a_file_is_revalidated_each_time(api):
    first = api.get("/console/main.js")
    assert (first.headers["cache-control"], first.headers["x-content-type-options"]) == ("no-cache", "nosniff")
    assert api.get("/console/main.js", headers={"if-none-match": first.headers["etag"]}).status_code == 304


@pytest.mark.parametrize(
    "path", ["", "pages", "nothing.js", "%2e%2e/routes.py", "swagger-ui/%2e%2e/core.py", "%00", "x" * 999]
)
def test_nothing_but_the_static_files_is_served(api, path):
    assert api.get(f"/console/{path}").status_code == 404


def test_categories_are_listed_on_request(api, regressor):
    assert api.describe(regressor)["features"][2] == {"name": "colour", "type": "categorical"}
    listed = [feature.get("categories") for feature in api.describe(f"{regressor}?categories=true")["features"]]
    assert listed == [None, None, ["blue", "green", "red"]]
