import json

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from engine.data.matrix import Examples, Targets
from engine.errors import EngineError, ModelFileError
from engine.formats.native import dump_model, load_model
from tests.engine.ffm.reference import fit, random_rows, sparse


@pytest.fixture(params=["table", "sparse", "hashed"])
def trained(request, rng):
    table = np.column_stack([rng.normal(size=300), rng.integers(0, 30, 300), rng.integers(0, 3, 300)]).astype("f4")
    features = table if request.param == "table" else sparse(random_rows(rng, 300), 12)
    examples = Examples(features, Targets(table[:, 0].copy()), np.int32([0, 0, 3]) if features is table else None)
    return fit(examples, 2, hash_bits=3 if request.param == "hashed" else None), examples


def rewritten(data, name, change):
    arrays = safetensors.numpy.load(data)
    arrays[name] = change(arrays[name].copy())
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
    return safetensors.numpy.save(arrays, header)


def test_a_loaded_model_scores_and_continues_like_the_original(trained):
    model, examples = trained
    loaded, served = (load_model(dump_model(each, {}))[0] for each in (model, model.without_state()))
    assert served.state is None
    assert_array_equal(served.margins(examples.features), model.margins(examples.features))
    settings = model.params.model_dump()
    assert_array_equal(fit(examples, 1, loaded, **settings).factors, fit(examples, 1, model, **settings).factors)


def test_arrays_of_the_wrong_length_or_type_are_refused(trained):
    data = dump_model(trained[0], {})
    for name in safetensors.numpy.load(data):
        for change in (lambda array: array[:0], lambda array: array.astype("f2" if array.itemsize > 2 else "f4")):
            with np.errstate(over="ignore"), pytest.raises(ModelFileError):
                load_model(rewritten(data, name, change))


def test_a_damaged_number_is_refused_or_harmless(trained, rng):
    data, features = dump_model(trained[0], {}), trained[1].features
    for name, array in safetensors.numpy.load(data).items():
        is_float = array.dtype.kind == "f"
        for value in [np.nan, np.inf, -1, 3e38] if is_float else [-1, 0, 99, 2**40, 2**63 - 1]:

            def change(array, value=value):
                array[rng.integers(len(array))] = np.array(value).astype(array.dtype)
                return array

            try:
                model = load_model(rewritten(data, name, change))[0]
                answers = [model.margins(features), *model.importance().values()]
            except EngineError:
                continue
            assert np.isfinite(value)
            assert all(np.isfinite(answer).all() for answer in answers)
