import ml_dtypes
import numpy as np
import pytest
from numbers_support import run
from numpy.testing import assert_array_equal

import popart
import popxl
from popxl import ops
from popxl.fp8_utils import host_fp8_mse_scale, host_pow2scale_cast_from_fp8, host_pow2scale_cast_to_fp8

ORACLES = {popxl.float8_143: ml_dtypes.float8_e4m3fnuz, popxl.float8_152: ml_dtypes.float8_e5m2fnuz}
each_format = pytest.mark.parametrize("dtype", ORACLES, ids=lambda dtype: dtype.name)


def small_integers(dtype, *shape):
    values = np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)
    return values, host_pow2scale_cast_to_fp8(values, dtype)


@each_format
def test_every_float16_and_every_float8_convert_as_in_ml_dtypes(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    codes = np.arange(256, dtype=np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = (halves.astype(np.float32) / 8).astype(ORACLES[dtype]).view(np.uint8)
    wide = codes.view(ORACLES[dtype]).astype(np.float32) / 8

    def build(x, x8, scale):
        return ops.pow2scale_cast_to_fp8(x, scale, dtype), ops.pow2scale_cast_from_fp8(
            x8, scale, popxl.float32
        )

    x8 = codes.view(dtype.as_numpy())
    on_device = run(build, halves, x8, np.int32(-3), device="ipu_model")
    on_host = (
        host_pow2scale_cast_to_fp8(halves, dtype, -3),
        host_pow2scale_cast_from_fp8(x8, popxl.float32, -3),
    )
    for narrowed, widened in (on_device, on_host):
        assert_array_equal(narrowed.view(np.uint8), narrow)
        assert_array_equal(widened, wide)


def test_hardware_saturates():
    (y,) = run(
        lambda x: ops.pow2scale_cast_to_fp8(x, popxl.constant(0), popxl.float8_143), np.float32([1e3, -1e3])
    )
    assert_array_equal(host_pow2scale_cast_from_fp8(y, popxl.float32), [240, -240])


def test_host_conversion_takes_any_array_and_names_what_it_refuses():
    x = np.arange(12, dtype=">f8").reshape(3, 4).T
    assert_array_equal(
        host_pow2scale_cast_from_fp8(host_pow2scale_cast_to_fp8(x, popxl.float8_143), popxl.float64), x
    )
    assert host_pow2scale_cast_to_fp8(2.0, popxl.float8_152).shape == ()
    with pytest.raises(RuntimeError, match="int32"):
        host_pow2scale_cast_to_fp8(np.int32([1]), popxl.float8_143)
    with pytest.raises(RuntimeError, match=r"\[-32, 32\)"):
        host_pow2scale_cast_to_fp8(x, popxl.float8_143, 40)


@each_format
def test_the_chosen_scale_and_its_error_hold_up(dtype):
    x = np.random.default_rng(0).normal(0, 1e-6, 5000).astype(np.float32)
    error, scale = host_fp8_mse_scale(x, dtype)
    back = host_pow2scale_cast_from_fp8(
        host_pow2scale_cast_to_fp8(x, dtype, scale, False), popxl.float64, -scale
    )
    assert np.mean((back - x) ** 2) == pytest.approx(error, rel=0.3, abs=0)
    assert error < 0.01 * np.var(x)


@each_format
def test_float8_moves_unchanged(dtype):
    x = np.arange(240, dtype=np.uint8).reshape(20, 12)

    def build(t, rows):
        buffer = popxl.remote_buffer(t.shape, dtype)
        ops.remote_store(buffer, 0, t)
        with popxl.ipu(0):
            t = ops.remote_load(buffer, 0)
            moved = ops.concat([ops.gather(t, rows), t[::3]]).T.reshape((-1, 5)).copy_to_ipu(1)
        with popxl.ipu(1):
            return ops.ipu_copy(moved, 0)

    (y,) = run(build, x.view(dtype.as_numpy()), np.int32([10, 0, 19]))
    assert_array_equal(y.view(np.uint8), np.concatenate([x[[10, 0, 19]], x[::3]]).T.reshape(-1, 5))


@pytest.mark.parametrize(
    ("name", "left", "right", "settings"),
    [
        ("matmul", (2, 5, 70), (70, 9), {}),
        ("matmul", (3, 1, 4, 40), (2, 40, 1), {}),
        ("conv", (2, 6, 9, 8), (4, 3, 3, 3), {"groups": 2, "padding": (1, 0, 2, 1), "stride": (2, 1)}),
        ("conv", (1, 5, 7, 7), (5, 1, 3, 3), {"groups": 5}),
        ("conv_transpose", (1, 4, 5, 6), (4, 3, 3, 2), {"stride": (2, 3), "dilation": (2, 1)}),
    ],
)
def test_scaled_products_match_float32_ones(name, left, right, settings):
    (a, a8), (b, b8) = small_integers(popxl.float8_152, *left), small_integers(popxl.float8_143, *right)

    def build(a, b, a8, b8, scale):
        return getattr(ops, name)(a, b, **settings), getattr(ops, f"{name}_pow2scaled")(
            a8, b8, scale, **settings
        )

    plain, scaled = run(build, a, b, a8, b8, np.int32(-2))
    assert scaled.dtype == np.float16
    assert plain.any()
    assert_array_equal(scaled, plain / 4)


def test_a_scale_out_of_range_stops_the_run_or_wraps():
    def build(x):
        return ops.pow2scale_cast_from_fp8(x, popxl.constant(65), popxl.float32)

    x = host_pow2scale_cast_to_fp8([3.0], popxl.float8_143)
    with pytest.raises(
        popart.poplar_application_runtime_error, match=r"test_float8.py.*not in the range.*65"
    ):
        run(build, x)
    assert run(build, x, throwIfLog2ScaleTensorNotInRange=False) == [6]


def test_arithmetic_and_autodiff_refuse_float8():
    def round_trip(x):
        narrow = ops.pow2scale_cast_to_fp8(x, popxl.constant(0), popxl.float8_143)
        with pytest.raises(Exception, match="float8_143, which can only be moved"):
            narrow + narrow
        return ops.pow2scale_cast_from_fp8(narrow, popxl.constant(0), popxl.float32)

    ir = popxl.Ir()
    with ir.main_graph:
        graph = ir.create_graph(round_trip, popxl.variable([1.0]))
        with pytest.raises(Exception, match="cannot pass through float8"):
            popxl.transforms.autodiff(graph)


def test_a_sum_over_replicas_follows_the_overflow_mode():
    x = np.float16([4e4, 1])
    (saturated,) = run(ops.collectives.replicated_all_reduce, x, replicas=2)
    (checked,) = run(ops.collectives.replicated_all_reduce, x, replicas=2, enableFloatingPointChecks=True)
    assert_array_equal([saturated[0], checked[1]], [[65504, 2], [np.nan, 2]])
