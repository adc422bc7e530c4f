"""The onnx package's own cases. Each must pass, or be refused for a reason that the manual gives."""

import re
import warnings

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from ipusim import Error, onnx_backend

REFUSALS = re.compile(
    r"has unsupported ops|element type .* is not supported|is not a tensor"
    r"|batched Scan|its 'starts' comes from"
    r"|more than 32 bits|the mode max|(shapes cannot|must not) depend on data"
)
# Cases that we answer differently, and the absolute difference allowed. With None, only types are compared.
DIFFERENCES = {
    # Rounding in the float16 or float32 steps that the case itself spells out.
    "test_attention_4d_causal_fp16(_expanded)?": 2**-10,
    "test_logsoftmax_small_log_probability_.*_expanded.*": 1e-4,
    # It has 2e-7 where the answer is 0.
    "test_dft_inverse(_opset19)?": 3e-7,
    # It counts what ceil_mode adds as padding. ONNX Runtime does not, and other tests compare with that.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": None,
    # They expect NumPy's random numbers.
    "test_bernoulli.*|test_training_dropout(_default)?(_mask)?": None,
    # Its input is -1 once narrowed.
    "test_log1p_near_negative_one_float64": None,
}
FEWEST_PASSES = 1860


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def check_case(case):
    atol = next((limit for name, limit in DIFFERENCES.items() if re.fullmatch(name, case.name)), case.atol)
    prepared = onnx_backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        for actual, value in zip(prepared.run([as_array(x) for x in inputs]), outputs, strict=True):
            expected = as_array(value)
            if atol is not None:
                np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=atol)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)


def takes_only_our_tensors(case):
    kinds = [value.type.tensor_type.elem_type for value in case.model.graph.input]
    return all(0 < kind <= TensorProto.UINT64 and kind != TensorProto.STRING for kind in kinds)


def test_node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases(None) if takes_only_our_tensors(case)]
    passes, failures = 0, []
    for case in cases:
        try:
            check_case(case)
            passes += 1
        except (Error, AssertionError) as error:
            if not (isinstance(error, Error) and REFUSALS.search(str(error))):
                failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)
    assert passes >= FEWEST_PASSES
