"""Every kind of model has pages that work, in a narrow window too."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.service.console.browser import as_number, button, cells, copy_command, link, region, run_in_shell
from tests.service.harness import new_name

LIBSVM = "".join(f"{row % 3} qid:{row // 10} {1 + row % 3}:0.1 150000:{row % 2}\n" for row in range(60))
LIBFFM = "".join(f"{row % 2} user:u{row % 4}:1 item:i{row % 5}:0.3\n" for row in range(60))
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}


def wide(_frame):
    table = pd.DataFrame(np.random.default_rng(0).random((30, 2000))).add_prefix("a rather long name ")
    return table.assign(y=table.iloc[:, -1])


def many_classes(frame):
    return frame.assign(y=pd.qcut(frame.y, 45, labels=False).map("class {}".format))


@pytest.mark.parametrize(
    ("make_data", "file_format", "fields", "card"),
    [
        (wide, None, {}, "Errors"),
        (many_classes, None, {}, "Confusion matrix"),
        (lambda frame: frame, None, {"params": {"booster": "gblinear"}, "base_margin": "a"}, "Coefficients"),
        (lambda frame: frame, None, {"params": QUANTILES}, "Predicted against actual"),
        (lambda _: LIBSVM, "libsvm", {"label": None}, "Score against relevance"),
        (lambda _: LIBFFM, "libffm", {"label": None, "params": {"booster": "ffm"}}, "ROC curve"),
    ],
    ids=["wide", "many classes", "linear", "quantiles", "sparse ranking", "ffm"],
)
def test_its_pages_fit_and_its_command_gets_what_they_show(
    page, api, frame, tmp_path, make_data, file_format, fields, card
):
    def assert_fits():
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    dataset = api.upload(make_data(frame), **({"format": file_format} if file_format else {}))
    job = api.train(dataset, num_boost_round=3, validation={"fraction": 0.3}, **fields)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"#/datasets/{dataset}")
    assert len(cells(page, "Preview")) == 10
    assert_fits()
    page.goto(f"#/models/{job['model']}")
    expect(region(page, card)).to_be_visible()
    assert_fits()
    link(page, "Try a row").click()
    assert cells(page, "Contributions")[-1][0] == "This row"
    assert_fits()
    reply, shown = run_in_shell(copy_command(page), tmp_path), page.locator("output").inner_text()
    if "classes" in reply:
        assert shown == str(reply["predictions"][0])
    else:
        assert list(map(as_number, shown.split("·"))) == pytest.approx(np.ravel(reply["predictions"]), rel=1e-2)


def test_one_of_many_columns_is_found_and_keeps_its_tick(page, api, frame):
    page.goto(f"#/datasets/{api.upload(wide(frame))}")
    search = region(page, "Columns").get_by_label("Find columns")
    search.fill("NAME 1999")
    page.get_by_label("Use a rather long name 1999").uncheck()
    search.fill("name 199")
    assert len(cells(page, "Columns")) == 11
    expect(page.get_by_label("Use a rather long name 1999")).not_to_be_checked()
    page.get_by_label("Column to predict").select_option("y")
    expect(page.get_by_text("Learns from 1,999 columns")).to_be_visible()


def test_an_export_is_imported_evaluated_and_tried(page, api, regressor, dataset):
    page.goto(f"#/models/{regressor}")
    with page.expect_download() as download:
        button(page, "Export for XGBoost").click()
    link(page, "Models").click()
    page.get_by_text("Import a model").click()
    page.get_by_label("Model name").fill(new_name())
    page.get_by_label("XGBoost JSON").set_input_files(download.value.path())
    button(page, "Import").click()
    expect(page.get_by_text("This model came without scores")).to_be_visible()
    page.get_by_label("Measured on").select_option(dataset)
    page.get_by_label("Label column").select_option("y")
    button(page, "Evaluate").click()
    expect(region(page, "Predicted against actual")).to_be_visible()

    link(page, "Try a row").click()
    page.get_by_label("colour").select_option("red")
    expect(page.get_by_role("table", name="Contributions")).to_contain_text("red")
    expected = api.predict(regressor, [[None, None, "red"]])["predictions"][0]
    assert as_number(page.locator("output").inner_text()) == pytest.approx(expected, rel=1e-3)


def test_a_long_history_is_thinned_and_keeps_its_spike(page, api, regressor):
    job = api.job(api.describe(regressor)["job"])
    scores = [None, *[1.0] * 299_999]
    scores[123_456] = 7.0
    page.route("**/v1/jobs/*", lambda route: route.fulfill(json=job | {"history": {"validation": {"rmse": scores}}}))
    page.goto(f"#/jobs/{job['id']}")
    steps = page.locator("path.curve").get_attribute("d").split("L")
    assert len(steps) < 700
    assert len({step.split()[1] for step in steps}) == 2
