"""The quick part of scripts/check-models."""

import functools

import numpy as np
import pytest

import check_models
import reference

load = functools.cache(check_models.load)


@pytest.mark.parametrize("ipus", [1, 2, 4])
@pytest.mark.parametrize("name", ["shufflenet", "squeezenet"])
def test_a_real_architecture_matches_onnx_runtime(name, ipus):
    case = load(name)
    assert case.sensitivity > check_models.MIN_SENSITIVITY
    assert case.error(ipus=ipus) <= reference.TOLERANCE


@pytest.mark.parametrize("actual", [[1.0, np.nan], [[1.0, 2.0]], [1.0, 2.001]])
def test_the_comparison_sees_a_wrong_answer(actual):
    assert reference.relative_error(np.array(actual), np.array([1.0, 2.0])) > reference.TOLERANCE
