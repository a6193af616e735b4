import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from engine.errors import ModelFileError
from engine.formats.native import dump_model, is_native, load_model
from tests.engine.formats.exercise import exercise
from tests.engine.tree.random_forests import model_of, random_model, random_tree


@pytest.fixture
def model(rng):
    """Two chains, each with its splits at nodes 0, 2 and 4. The first root has the categories 1 and 4."""
    first = random_tree(rng, 3, 4, chain=True)._replace(
        category_starts=np.array([0, *[2] * 7]), categories=np.int32([1, 4])
    )
    return model_of([first, random_tree(rng, 3, 4, chain=True)], 4)


def rewritten(model, header_changes=None, **arrays):
    data = dump_model(model, {})
    header = json.loads(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["boostyard"])
    tensors = {name: array for name, array in (safetensors.numpy.load(data) | arrays).items() if array is not None}
    return safetensors.numpy.save(tensors, {"boostyard": json.dumps(header | (header_changes or {}))})


@pytest.mark.parametrize("n_rounds", [0, 3])
def test_a_model_comes_back_whole(rng, n_rounds):
    params = {"objective": "multi:softprob", "num_class": 3, "lambda": 2.5, "monotone_constraints": {"größe": -1}}
    model = random_model(rng, 4, n_outputs=3, params=params, levels={2: 50}).first_rounds(n_rounds)
    metadata = {"features": [{"name": "größe", "origin": 2**62 + 1, "scale": 0.1, "levels": None}]}
    data = dump_model(model, metadata)
    loaded, loaded_metadata = load_model(data)
    assert (loaded.params, loaded.n_features, loaded_metadata) == (model.params, 5, metadata)
    for found, expected in zip(
        (*loaded.forest, loaded.intercepts, loaded.round_starts),
        (*model.forest, model.intercepts, model.round_starts),
        strict=True,
    ):
        assert_array_equal(found, expected, strict=True)
    assert is_native(data)
    assert dump_model(loaded, loaded_metadata) == data


def test_the_caller_sets_the_widest_model(model):
    data = dump_model(replace(model, n_features=2**25), {})
    assert load_model(data, max_features=2**25)[0].n_features == 2**25
    with pytest.raises(ModelFileError, match="from 1 to 16,777,217"):
        load_model(data)


def test_strided_arrays_are_saved_by_value(model):
    strided = replace(model, forest=model.forest._replace(gains=np.repeat(model.forest.gains, 2)[::2]))
    assert_array_equal(load_model(dump_model(strided, {}))[0].forest.gains, model.forest.gains)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 7, "params": None}, "format version 7, and this release reads version 1"),
        ({"learner": "kernel"}, "'kernel' model"),
        ({"n_features": 10**12}, "1,000,000,000,000 features"),
        ({"n_features": "4"}, "header cannot be read"),
        ({"params": {"objective": "reg:unknown"}}, "reg:unknown"),
        ({"params": {"eta": -1}}, "`eta` cannot be -1"),
        ({"params": {"monotone_constraints": "(" * 100_000}}, "`monotone_constraints` cannot be"),
        ({"params": {"objective": "multi:softprob", "num_class": 3}}, "`intercepts` must hold 3"),
    ],
)
def test_a_bad_header_is_refused_by_name(model, changes, message):
    with pytest.raises(ModelFileError, match=message):
        load_model(rewritten(model, changes))


@pytest.mark.parametrize(
    ("field", "position", "value", "message"),
    [
        ("left", 2, 1, "before its parent"),
        ("left", 0, 0, "before its parent"),
        ("left", 0, -2, "before its parent"),
        ("left", 4, 6, "outside its tree"),
        ("left", 1, 3, "two parents"),
        ("left", 2, -1, "two parents, or none"),
        ("features", 2, 4, "feature that does not exist"),
        ("features", 2, -1, "feature that does not exist"),
        ("outputs", 1, 1, "output that does not exist"),
        ("tree_starts", 1, 0, "`tree_starts` must rise"),
        ("tree_starts", 1, -(2**63), "`tree_starts` must rise"),
        ("category_starts", 1, 9, "`category_starts` must rise"),
        ("category_starts", 1, 1, "a leaf has categories"),
        ("categories", 1, 1, "repeat or are out of order"),
        ("categories", 1, 65_535, "code outside"),
        ("thresholds", 2, -np.inf, "a threshold is not"),
        ("values", 1, np.nan, "a leaf value is not"),
        ("values", [1, 8], 3e38, "more than float32 holds"),
        ("covers", 1, 1e308, "too large"),
        ("rates", 0, -1, "learning rate"),
    ],
)
def test_a_bad_forest_is_refused_by_its_fault(model, field, position, value, message):
    getattr(model.forest, field)[position] = value
    with pytest.raises(ModelFileError, match=message):
        load_model(dump_model(model, {}))


@pytest.mark.parametrize(
    "arrays",
    [
        {"left": None},
        {"extra": np.zeros(1)},
        {"covers": np.ones(14, np.float32)},
        {"covers": np.ones(13)},
        {"covers": np.ones((14, 1))},
        {"outputs": np.zeros((), np.int32)},
        {"round_starts": np.array([0, 1])},
        {"round_starts": np.zeros(0, np.int64)},
        {"default_left": np.full(14, 2, np.uint8).view(bool)},
    ],
)
def test_arrays_of_the_wrong_kind_are_refused(model, arrays):
    load_model(rewritten(model))
    with pytest.raises(ModelFileError, match="damaged"):
        load_model(rewritten(model, **arrays))


@pytest.mark.parametrize("data", [b"", b'{"learner": {}}', b"\xff" * 64, b"\x02" + b"\0" * 7 + b"[]"])
def test_other_files_are_refused(data):
    assert not is_native(data)
    with pytest.raises(ModelFileError, match="not a boostyard model"):
        load_model(data)


def test_a_mutated_file_is_refused_or_safe_to_use(rng, model):
    data, refused = dump_model(model, {"note": "x"}), 0
    for _ in range(1000):
        mutant = bytearray(data[: rng.integers(1, len(data))] if rng.random() < 0.05 else data)
        position = rng.integers(len(mutant)) if rng.random() < 0.5 else -rng.integers(min(len(mutant), 650))
        mutant[position] = rng.choice([0, 1, 2, 48, 57, 127, 128, 255])
        try:
            loaded, _ = load_model(bytes(mutant))
        except ModelFileError:
            refused += 1
        else:
            exercise(loaded)
    assert 250 < refused < 950
