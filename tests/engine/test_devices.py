import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.data.matrix import Examples, Targets
from engine.errors import ParameterError
from engine.formats.native import dump_model, load_model
from engine.learners import parse_params
from engine.training import Schedule, train

VALUES = np.arange(8, dtype=np.float32)
EXAMPLES = Examples(VALUES[:, None], Targets(VALUES))


@pytest.mark.parametrize("name", ["cuda", "gpu", "cuda:0"])
def test_a_gpu_that_cannot_be_used_is_refused_with_the_reason(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "engine.gpu.runtime", None)
    with pytest.raises(ParameterError, match=r"not installed.*boostyard\[gpu\]"):
        train(parse_params({"device": name}), EXAMPLES, Schedule(1))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"booster": "gblinear"}, "Only `gbtree`"),
        ({"booster": "ffm"}, "Only `gbtree`"),
        ({"process_type": "update", "updater": "refresh"}, "does not run on a GPU"),
        ({"device": "cuda:1"}, "`device` cannot be"),
    ],
)
def test_what_has_no_gpu_path_is_refused(settings, reason):
    with pytest.raises(ParameterError, match=reason):
        parse_params({"device": "cuda"} | settings)


def test_a_model_from_a_gpu_needs_none(monkeypatch):
    monkeypatch.setitem(sys.modules, "engine.gpu.runtime", None)
    model = train(parse_params({}), EXAMPLES, Schedule(2)).model
    loaded, _ = load_model(dump_model(replace(model, params=parse_params({"device": "cuda"})), {}))
    np.testing.assert_array_equal(loaded.margins(EXAMPLES.features), model.margins(EXAMPLES.features))
    assert train(parse_params({}), EXAMPLES, Schedule(1), base_model=loaded).model.n_rounds == 3


def test_gpu_code_is_not_imported_until_asked_for():
    script = "import sys, engine.training; sys.exit(bool({'engine.gpu', 'cupy', 'numba.cuda'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(engine.__file__).parent.parent)
