"""What a user does in the console, from start to finish."""

import re

import pytest
from playwright.sync_api import expect

from tests.service.console.browser import as_number, button, cells, copy_command, link, region, run_in_shell
from tests.service.harness import ENDLESS, new_name, ok

SCRIPT = "<script>alert(1)</script>"
IMAGE = "<img src=x onerror=alert(2)>"
SHELL = 'it\'s "$(touch ran)" `touch ran` \\ !! \u202e\x1b[0m'


def choose_file(page, name, text):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": text.encode()})


def test_from_an_upload_to_an_explained_prediction(page, api, frame, tmp_path):
    table = frame.rename(columns={"a": SCRIPT, "b": "__proto__"}).replace({"red": SHELL})
    table = table.assign(noise=frame.index % 7, y=(frame.y > 1).map({True: IMAGE, False: "0 plain"}))
    table.loc[0, [SCRIPT, "__proto__", "colour", "y"]] = 4.5, 0.5, SHELL, IMAGE
    name = new_name()
    page.goto("")
    choose_file(page, "<b>table.csv", table.to_csv(index=False))
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>table.csv")
    assert [row[:2] for row in cells(page, "Columns")[:2]] == [[SCRIPT, "numeric"], ["__proto__", "numeric"]]
    assert cells(page, "Preview")[0][:2] == ["4.5", "0.5"]

    page.get_by_label("Column to predict").select_option("y")
    page.get_by_label("Use noise").uncheck()
    page.get_by_label("Model name").fill(name)
    button(page, "Train").click()
    expect(region(page, "Chosen settings")).to_contain_text("num_boost_round")
    expect(page.get_by_role("img", name=re.compile(r"logloss over .* rounds"))).to_be_visible()

    link(page, f"Open {name}@1").click()
    model = api.describe(name)
    assert [row[0] for row in cells(page, "Importance")] == list(model["importance"]["gain"])
    assert [feature["name"] for feature in model["features"]] == [SCRIPT, "__proto__", "colour"]
    shown = [[as_number(cell.split()[0]) for cell in row[1:]] for row in cells(page, "Confusion matrix")]
    assert shown == model["diagnostics"]["confusion"]["counts"]
    expect(region(page, "ROC curve")).to_contain_text(IMAGE)
    page.get_by_label("Measured on").select_option(model["dataset"])
    button(page, "Evaluate").click()
    expect(page.get_by_text("This is the training data.")).to_be_visible()

    link(page, "Try a row").click()
    expect(page.locator("output")).to_have_text(IMAGE)
    page.get_by_label(SCRIPT).fill("0")
    page.get_by_label("__proto__").fill("4.9")
    button(page, "Predict").click()
    expect(page.locator("output")).to_have_text("0 plain")
    row = [0, 4.9, SHELL]
    *amounts, bias = api.predict(name, [row], output="contributions")["predictions"][0]
    expected = dict(zip([SCRIPT, "__proto__", "colour"], amounts, strict=True))
    shown = {line[0]: as_number(line[-1]) for line in cells(page, "Contributions")}
    assert shown == pytest.approx(expected | {"Baseline": bias, "This row": bias + sum(amounts)}, abs=0.01)
    assert not page.locator("main").locator("script, img").count()

    command = copy_command(page)
    assert command.isascii() and "\x1b" not in command
    assert run_in_shell(command, tmp_path) == api.predict(name, [row])
    assert not list(tmp_path.iterdir())

    page.go_back()
    expect(page.get_by_text("This is the training data.")).to_be_visible()


def test_the_keyboard_is_enough(page, frame):
    def tab_to(target, key="Enter"):
        target.wait_for()
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return page.keyboard.press(key)
        raise AssertionError(f"Tab never reaches {target}")

    page.goto("")
    with page.expect_file_chooser() as chooser:
        tab_to(page.locator("input[type=file]"), "Space")
    name = new_name()
    chooser.value.set_files({"name": f"{name}.csv", "mimeType": "", "buffer": frame.to_csv(index=False).encode()})
    expect(page.get_by_role("heading", name=f"{name}.csv")).to_be_focused()
    tab_to(page.get_by_label("Column to predict"), "y")
    tab_to(button(page, "Train"))
    tab_to(link(page, f"Open {name}@1"))
    chart = region(page, "Predicted against actual").get_by_role("group")
    tab_to(chart, "End")
    expect(chart.get_by_role("status")).to_contain_text("Actual")
    tab_to(link(page, "Try a row"))
    tab_to(button(page, "Next example"))
    expect(page.get_by_label("a", exact=True)).to_have_value(f"{frame.a[1]:g}")
    tab_to(button(page, "Delete"))
    page.keyboard.press("Escape")
    expect(button(page, "Delete")).to_be_focused()
    page.keyboard.press("Enter")
    tab_to(button(page.get_by_role("dialog"), "Delete"))
    expect(page.get_by_role("heading", name="Models")).to_be_focused()
    expect(link(page, name)).to_have_count(0)


def test_curves_grow_until_the_job_is_cancelled(page, api, dataset):
    page.excused.append("net::ERR_FAILED")
    page.goto(f"#/datasets/{dataset}?label=y")
    page.get_by_text("More options").click()
    page.get_by_label("Method").select_option("manual")
    page.get_by_label("Rounds").fill(str(ENDLESS["num_boost_round"]))
    page.get_by_label("Parameters").fill("{'eta': 0}")
    button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("double quotes")
    page.get_by_label("Parameters").fill('{"eta": 0.001, "nthread": 1}')
    button(page, "Train").click()
    page.wait_for_url("**/jobs/*")
    job_id = page.url.rpartition("/")[2]
    try:
        curve = page.get_by_role("img", name="rmse over")
        expect(curve).not_to_have_attribute("aria-label", curve.get_attribute("aria-label"))
        page.route("**/v1/jobs/*", lambda route: route.abort(), times=1)
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        expect(page.get_by_role("alert")).to_have_count(0)
        button(page, "Cancel job").click()
        expect(page.get_by_text("This job was cancelled.")).to_be_visible()
        assert api.job(job_id)["status"] == "cancelled"
    finally:
        api.post(f"/v1/jobs/{job_id}/cancel")
    link(page, "Jobs").click()
    assert cells(page, "Jobs")[0][1] == "cancelled"


def test_a_search_lists_its_trials_and_folds(page, api, dataset):
    page.goto(f"#/datasets/{dataset}?label=y&model={new_name()}")
    page.get_by_text("More options").click()
    page.get_by_label("Method").select_option("tune")
    page.get_by_label("Time limit").fill("1")
    page.get_by_label("Validation").select_option("3")
    button(page, "Train").click()
    expect(page.get_by_text("succeeded", exact=True)).to_be_visible()
    job = api.job(page.url.rpartition("/")[2])
    assert list(map(as_number, cells(page, "Folds")[0][1:])) == pytest.approx(
        [fold["rmse"] for fold in job["folds"]], 1e-3
    )
    winner = min((trial for trial in job["trials"] if trial["state"] == "complete"), key=lambda trial: trial["score"])
    assert cells(page, "Trials")[0][:2] == [str(winner["number"]), "best"]


def test_versions_are_compared_and_one_is_promoted(page, api, dataset, frame):
    name, unseen = new_name(), api.upload(frame.assign(a=frame.a + 0.01))
    twin = api.upload(frame)  # the training data under another id
    for depth in 4, 1:
        api.train(dataset, model=name, params={"max_depth": depth})
    page.goto(f"#/models/{name}/versions")
    assert cells(page, "Settings that differ") == [["max_depth", "4", "1"]]
    page.get_by_label("Measured on").select_option(twin)
    button(page, "Evaluate").click()
    expect(page.get_by_text("This is the training data of @1, @2.")).to_be_visible()

    page.get_by_label("Measured on").select_option(unseen)
    button(page, "Evaluate").click()
    page.reload()
    ((_, first, second),) = cells(page, "Scores")
    expected = [
        ok(api.post(f"/v1/models/{name}@{at}/evaluate", json={"dataset": unseen}))["metrics"]["rmse"] for at in (1, 2)
    ]
    assert [as_number(first.removesuffix("best")), as_number(second)] == pytest.approx(expected, rel=1e-3)
    assert first.endswith("best")

    button(page.get_by_role("row", name=f"{name}@1"), "Promote").click()
    button(page.get_by_role("dialog"), "Promote").click()
    expect(page.get_by_role("row", name=f"{name}@1")).to_contain_text("production")
    assert api.describe(name)["version"] == 1


def test_a_dropped_file_that_is_refused_can_be_sent_again_with_an_option(page):
    page.excused.append("422")
    page.goto("")
    page.get_by_text("Drop a file here").wait_for()
    dropped = page.evaluate_handle(
        """() => {
          const data = new DataTransfer();
          data.items.add(new File(["id,id\\n9007199254740993,2\\n3,4\\n"], "twins.csv"));
          return data;
        }"""
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    expect(page.get_by_role("alert")).to_contain_text("duplicates")
    page.get_by_label("duplicates").select_option("rename")
    button(page, "Send twins.csv again").click()
    assert cells(page, "Preview") == [["9007199254740993", "2"], ["3", "4"]]


@pytest.mark.parametrize("address", ["#/nothing", "#/models/nothing", "#/datasets/..%2Fjobs"])
def test_a_dead_link_says_so(page, address):
    page.excused.append("404")
    page.goto(address)
    expect(page.get_by_role("heading", level=1)).to_have_text("Not found")
