import inspect

import numpy as np
import onnx
import onnxruntime
import pytest

import popart
from popart import _metadata


def model_of(builder):
    return onnx.load_from_string(builder.getModelProto())


def evaluate(proto, **inputs):
    return onnxruntime.InferenceSession(proto).run(None, inputs)


def test_tensors_have_the_vendors_names():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [2])
    weights = [builder.addInitializedInputTensor(np.ones(2, np.float32)) for _ in range(2)]
    assert [x, *weights] == ["input", "init_input", "init_input/1"]
    assert builder.aiOnnx.exp([x], "named") == "Exp:0"
    inner = builder.createSubgraphBuilder()
    assert inner.aiOnnx.exp([x]) == "Exp:0/1"
    assert builder.aiOnnx.exp([x]) == "Exp:0/2"
    with builder.nameScope("a"), builder.nameScope("b"):
        assert builder.aiOnnx.split([x], 2) == ["a/b/Split:0", "a/b/Split:1"]
    assert [node.name for node in model_of(builder).graph.node] == ["named", "", "a/b/Split"]


@pytest.mark.parametrize("opset", range(7, 12))
def test_a_model_is_valid_and_has_the_shapes_that_it_computes(opset):
    rng = np.random.default_rng(opset)
    builder = popart.Builder(opsets={"ai.onnx": opset, "ai.graphcore": 1})
    ops = builder.aiOnnx
    image = rng.standard_normal((2, 3, 8, 8), np.float32)
    x = builder.addInputTensor(popart.TensorInfo(image), "x")
    w = builder.addInitializedInputTensor(rng.standard_normal((4, 3, 3, 3), np.float32))
    conv = ops.conv([x, w], [1, 1], 1, [], [1, 1, 1, 1], [2, 2])
    flat = builder.reshape_const(ops, [ops.averagepool([conv], [2, 2])], [2, -1])
    again = ops.reshape([flat, ops.shape([ops.transpose([flat])])])
    outputs = [conv, flat, again, ops.argmax([again], keepdims=0), ops.cast([flat], "INT32")]
    for output in outputs:
        builder.addOutputTensor(output)
    onnx.checker.check_model(model_of(builder))
    for name, value in zip(outputs, evaluate(builder.getModelProto(), x=image), strict=True):
        assert builder.getTensorShape(name) == list(value.shape)
        assert builder.getTensorDtypeString(name) == value.dtype.name


def test_shapes_go_on_after_a_node_that_cannot_be_imported():
    builder = popart.Builder(opsets={"ai.onnx": 11})
    x = builder.addInputTensor("FLOAT", [5, 3, 3])
    assert builder.getTensorShape(builder.aiGraphcore.scale([builder.aiOnnx.det([x])], 2)) == [5]
    (unknown,) = builder.customOp("Mystery", 1, "org.example", [x], {"sizes": [1, 2]})
    assert builder.getTensorShape(builder.aiOnnx.exp([unknown])) == []
    assert builder.getTensorDtypeString(unknown) == "undefined"
    assert builder.getTensorShape(builder.aiOnnx.exp([x])) == [5, 3, 3]


def test_symbolic_extents_leave_the_others_known():
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 6])
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [x], []))
    model.opset_import[0].version = 11
    builder = popart.Builder(model.SerializeToString())
    y = builder.aiGraphcore.gelu([builder.reshape_const(builder.aiOnnx, ["x"], [0, 2, 3])])
    assert builder.getTensorShape(y) == [0, 2, 3]
    assert builder.getTensorDtypeString(builder.aiGraphcore.l1loss([y], 0.1)) == "float32"


def start_session(builder, output):
    device = popart.DeviceManager().createCpuDevice()
    return popart.InferenceSession(builder.getModelProto(), popart.DataFlow(1, [output]), device)


def test_a_sessions_error_names_the_users_line():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [2])
    y, line = builder.aiOnnx.concat([x, x], 3, "join"), inspect.currentframe().f_lineno
    with pytest.raises(popart.popart_exception, match=rf"Concat 'join' \(.*builder.py:{line}\)"):
        start_session(builder, y)


def test_any_op_may_be_in_any_scope():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [2])
    with builder.commGroup(1, 2), builder.schedulePriority(1), builder.outlineAttributes({"layer": 1}):
        y = builder.checkpointOutput([builder.aiOnnx.exp([x])])[0]
    assert start_session(builder, y).getInfo(y).shape() == [2]


def test_calls_and_loops_have_shapes():
    builder = popart.Builder(opsets={"ai.onnx": 11})
    ops = builder.aiOnnx
    x = builder.addInputTensor("FLOAT", [2, 3])
    callee = builder.createSubgraphBuilder()
    callee.addOutputTensor(callee.aiOnnx.transpose([callee.addUntypedInputTensor()]))
    (called,) = builder.aiGraphcore.call([x], 1, callee)
    body = builder.createSubgraphBuilder()
    _, going, carried = (
        body.addInputTensor(*kind) for kind in [("INT64", []), ("BOOL", []), ("FLOAT", [3, 2])]
    )
    total = body.aiOnnx.add([carried, called])
    for output in (going, total, total):
        body.addOutputTensor(output)
    looped = ops.loop([ops.constant(np.int64(4)), ops.constant(np.True_), called], 2, body)
    assert body.getTensorShape(total) == [3, 2]
    assert [builder.getTensorShape(name) for name in (called, *looped)] == [[3, 2], [3, 2], [4, 3, 2]]


def test_a_loaded_model_can_be_extended(tmp_path):
    first = popart.Builder(opsets={"ai.onnx": 9})
    y = first.aiOnnx.exp([first.addInputTensor("FLOAT", [3], "x")])
    first.saveModelProto(tmp_path / "model.onnx")
    second = popart.Builder(str(tmp_path / "model.onnx"))
    z = second.aiOnnx.exp([y])
    second.addOutputTensor(z)
    assert (z, second.getTensorShape(z), second.aiOnnx.version) == ("Exp:0/1", [3], 9)
    x = np.float32([0, 1, -1])
    np.testing.assert_allclose(evaluate(second.getModelProto(), x=x)[0], np.exp(np.exp(x)), rtol=1e-6)
    with pytest.raises(popart.popart_exception, match="Failed to load a ModelProto"):
        popart.Builder(str(tmp_path / "missing.onnx"))


def test_scopes_nest_and_nodes_record_the_users_line():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [2])
    off_chip = popart.TensorLocation(popart.TensorStorage.OffChip)
    with builder.virtualGraph(1):
        with builder.virtualGraph(2), builder.outputTensorLocation(off_chip):
            inner, line = builder.aiOnnx.exp([x]), inspect.currentframe().f_lineno
        outer = builder.aiOnnx.exp([x])
    builder.pipelineStage(outer, 3)
    assert not builder.hasVirtualGraph()
    assert [builder.getVirtualGraph(name) for name in (inner, outer)] == [2, 1]
    assert builder.getInt64NodeAttribute("__pipeline_stage", {outer}) == 3
    model = model_of(builder)
    assert _metadata.tensor_locations(model) == {inner: off_chip}
    assert model.graph.node[0].doc_string == f"Added at {__file__}:{line}"


@pytest.mark.parametrize(
    ("settings", "groups"),
    [
        (popart.VariableSettings(), [[0, 1, 2, 3]]),
        (popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Consecutive, 2)), [[0, 1], [2, 3]]),
        (popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Orthogonal, 2)), [[0, 2], [1, 3]]),
        (popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Ungrouped, 0)), [[0], [1], [2], [3]]),
        (popart.VariableSettings(2, 2, popart.VariableRetrievalMode.AllReplicas), [[0, 2], [1, 3]]),
    ],
)
def test_variable_settings_travel_in_the_model(settings, groups):
    builder = popart.Builder()
    w = builder.addInitializedInputTensor(np.zeros(settings.shapeOnHost([3], 4), np.float32), settings, "w")
    stored = _metadata.variable_settings(model_of(builder))[w]
    assert stored == settings
    assert stored.groups(4) == groups


@pytest.mark.parametrize(
    ("add", "kind", "message"),
    [
        (lambda b, x: b.aiOnnx.add([x]), popart.popart_exception, "Add has invalid number of inputs 1"),
        (lambda b, x: b.aiOnnx.add([x, "y"]), popart.popart_exception, "Unknown tensor 'y'"),
        (lambda b, x: b.aiOnnx.relu(x), TypeError, r"relu\(\): incompatible function"),
        (lambda b, x: b.aiOnnx.softmax([x], axes=1), TypeError, "axis=1"),
        (lambda b, x: b.aiOnnx.dropout([x], 3), popart.popart_exception, "invalid number of outputs"),
        (lambda b, x: b.aiOnnx.averagepool([x], [9]), popart.popart_exception, r"output shape: \[-4\]"),
        (lambda b, x: b.aiGraphcore.multiconv([[x]]), popart.popart_exception, "at least two inputs"),
        (
            lambda b, x: b.aiGraphcore.call([x], 1, b.createSubgraphBuilder()),
            popart.popart_exception,
            r"number of inputs \(1\)",
        ),
    ],
)
def test_a_refused_op_leaves_the_model_as_it_was(add, kind, message):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [1, 1, 4])
    before = builder.getModelProto()
    with pytest.raises(kind, match=message):
        add(builder, x)
    assert builder.getModelProto() == before


def test_a_failed_external_save_keeps_the_file_and_the_weights(tmp_path):
    builder = popart.Builder()
    arrays = [np.float32([1, 2]), np.int8([3, 4, 5])]
    names = [builder.addInitializedInputTensor(array) for array in arrays]
    path = tmp_path / "weights"
    path.write_bytes(b"precious")
    with pytest.raises(popart.popart_exception, match="'other' is not an initializer"):
        builder.saveInitializersExternally([*names, "other"], str(path))
    assert path.read_bytes() == b"precious"
    builder.saveInitializersExternally(names, str(path))
    assert path.read_bytes() == b"".join(array.tobytes() for array in arrays)
    with pytest.raises(popart.popart_exception, match="would be lost"):
        builder.saveInitializersExternally([builder.addInitializedInputTensor(arrays[0])], str(path))
    path.unlink()
    with pytest.raises(popart.popart_exception, match="doesn't exist"):
        popart.Builder(builder.getModelProto())


def test_floats_become_halves_in_casts_and_branches_too():
    builder = popart.Builder()
    condition = builder.addInputTensor("BOOL", [], "c")
    x = builder.aiOnnx.cast([builder.addInputTensor("INT32", [2], "x")], "FLOAT")
    branch = builder.createSubgraphBuilder()
    branch.addOutputTensor(branch.aiOnnx.add([x, branch.aiOnnx.constant(np.float32([0.5, 1e9]))]))
    builder.addOutputTensor(builder.aiOnnx.logical_if([condition], 1, branch, branch)[0])
    transformer = popart.GraphTransformer(builder.getModelProto())
    transformer.convertFloatsToHalfs()
    (y,) = evaluate(transformer.getModelProto(), c=np.array(True), x=np.int32([1, 0]))
    np.testing.assert_array_equal(y, np.float16([1.5, 65504]), strict=True)


def test_wide_integers_are_clipped_only_on_request():
    builder = popart.Builder()
    builder.addInputTensor("FLOAT", [1])
    builder.addOutputTensor(
        builder.aiOnnx.identity([builder.addInitializedInputTensor(np.int64([1, 2**40]))])
    )
    transformer = popart.GraphTransformer(builder.getModelProto())
    with pytest.raises(popart.popart_exception, match="number is too large"):
        transformer.convertINT64ToINT32()
    transformer.convertINT64ToINT32(clip=True)
    transformer.convertAllFixedPointInitializersToConstants()
    transformer.removeUnusedInputs()
    assert popart.Builder(transformer.getModelProto()).getInputTensorIds() == []
    assert evaluate(transformer.getModelProto())[0].tolist() == [1, 2**31 - 1]


def test_a_numerics_report_compares_changes(tmp_path):
    paths = [tmp_path / name for name in "abcd"]
    for path, value in zip(paths, [1, 3, 0, 4], strict=True):
        builder = popart.Builder()
        builder.addInitializedInputTensor(np.float32([value]), "w")
        builder.saveModelProto(path)
    assert popart.NumericsReport(*paths).getRelativeErrors() == {"w": pytest.approx(2**2 / (2 * 4))}
