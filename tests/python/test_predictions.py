"""The scripts that compare the model with published figures, on a few such figures."""

import json

import pytest

import predict_hardware
import predict_workloads

LAYER = {"name": "layer", "target": "mk2", "tiles": 1472, "dtype": "half", "partials": "float", "bias": False}
TRAINING = {"passes": ["forward", "input_gradient", "weight_gradient", "update"]}
FORWARD = {"passes": ["forward"]}


def window(size, taps, stride, padding):
    fields = {"input_size": size, "kernel_size": taps, "stride": stride, "padding_lower": padding}
    return {name: [value] * 2 for name, value in (fields | {"padding_upper": padding}).items()}


def conv(inputs, outputs, *geometry):
    channels = {"in_channels_per_group": inputs, "out_channels_per_group": outputs}
    return TRAINING | {"op": "conv", "batch": 4, "groups": 1} | channels | window(*geometry)


def matmul(m, k, n):
    return TRAINING | {"op": "matmul", "groups": 1, "m": m, "k": k, "n": n, "accumulate": False}


POOL = {
    "op": "pool",
    "operation": "max",
    "batch": 1,
    "channels": 256,
    "passes": ["forward", "input_gradient"],
}
REDUCE = {"op": "reduce", "operation": "add", "shape": [128, 16, 8, 16], "reduce_dims": [0, 2]}
EMBEDDING = {"op": "embedding", "table_rows": 100000, "row_width": 200, "lookups": 1440}
LSTM = {"op": "lstm", "batch": 16, "time_steps": 25, "input_features": 1024, "hidden_features": 1024}


# The figures are from tests/benchmark_results.csv in graphcore/poplibs.
@pytest.mark.parametrize(
    ("row", "cycles", "tolerance"),
    [
        (conv(64, 256, 56, 1, 1, 0), 46489, 0.18),
        (conv(256, 256, 14, 3, 1, 1), 84346, 0.18),
        (conv(192, 192, 17, 3, 2, 0), 34899, 0.18),
        (matmul(384, 1024, 4096), 216359, 0.18),
        (POOL | window(35, 3, 1, 1), 14219, 0.35),
        (REDUCE | FORWARD, 2587, 0.35),
        (EMBEDDING | {"passes": ["forward", "update"]}, 155289, 0.35),
        (LSTM | FORWARD, 334603, 0.35),
    ],
)
def test_layers_are_near_the_vendors_model(row, cycles, tolerance):
    assert predict_workloads.predict(LAYER | row)["cycles"] == pytest.approx(cycles, rel=tolerance)


def test_an_input_gradient_computes_nothing_for_the_padding():
    forward, backward = (
        predict_workloads.predict(LAYER | conv(256, 256, 4, 3, 1, 1) | {"batch": 256, "passes": [name]})[
            "cycles"
        ]
        for name in ("forward", "input_gradient")
    )
    assert backward < 1.2 * forward


def test_a_bad_row_is_named_and_the_rest_are_predicted(tmp_path, monkeypatch, capsys):
    table = tmp_path / "table.jsonl"
    table.write_text(f'{{"op": "fft"}}\n{json.dumps(LAYER | matmul(8, 8, 8))}\n')
    monkeypatch.setattr("sys.argv", ["predict-workloads", str(table)])
    with pytest.raises(SystemExit, match="1"):
        predict_workloads.main()
    printed = capsys.readouterr()
    assert "row 1" in printed.err and "fft" in printed.err
    assert list(json.loads(printed.out)) == ["name", "target", "cycles", "total_memory_bytes"]


# The figures are from Jia et al., tessellate-ipu, PopRT and MLPerf. docs/accuracy.md has the sources.
@pytest.mark.parametrize(
    ("description", "value", "tolerance"),
    [
        ("micro,bow,1,on-tile AMP matmul,[16x16]x[16x16],cycles", 402, 0.02),
        ("micro,bow,1,on-tile AMP matmul,[2048x16]x[16x16],cycles", 8525, 0.02),
        ("micro,mk1,1,sum reduce on one tile,19456 fp32,us", 13.1, 0.15),
        ("micro,mk1,2,tile-to-tile copy,concurrent messages on one C2 card,us", 2.521, 0.15),
        ("collective,mk1,1,gather,,us", 0.835, 0.15),
        ("model,c600,1,BERT-base inference,batch 16; length 128,sequences/s", 4817, 0.25),
        ("model,mk2,16,ResNet-50 training,micro-batch 20; global batch 3200,images/s", 29406, 0.25),
    ],
)
def test_benchmarks_are_near_hardware(description, value, tolerance):
    row = dict(
        zip(("kind", "chip", "ipus", "workload", "parameters", "unit"), description.split(","), strict=True)
    )
    assert predict_hardware.predict(row | {"id": "row"}, []) == pytest.approx(value, rel=tolerance)
