from pathlib import Path

from service.reference import reference


def test_the_parameter_reference_is_current():
    assert (Path(__file__).parents[2] / "docs" / "parameters.md").read_text() == reference(), "run `make openapi`"
