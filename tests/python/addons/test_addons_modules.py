"""Modules, their gradients, and the layers."""

import gc
import weakref

import numpy as np
import pytest
import torch
from addons_support import Dense, dense_gradients, random, run

import popxl
import popxl_addons as addons
from popxl import ops
from popxl_addons import layers
from popxl_addons.optimizers import AdamOptimizerStep
from popxl_addons.testing_utils import TensorInput, run_module

X, W, DY = random(3, 4, seed=1), random(4, 4, seed=2), random(3, 4, seed=3)


class Stack(addons.Module):
    def __init__(self):
        super().__init__()
        self.inline = addons.Module.from_list([Dense(W), Dense(2 * W)])
        self.shared = Dense(3 * W)

    def build(self, x):
        for layer in self.inline:
            x = layer(x)
        factories, graph = self.shared.create_graph(x)
        return graph.bind(self.add_variable_inputs("shared", factories)).call(x)


def test_children_name_their_variables_each_time():
    module = Stack()
    for _ in range(2):
        with popxl.Ir().main_graph:
            factories, graph = module.create_graph(popxl.constant(X))
        assert factories.keys_flat() == graph.args.keys_flat() == ["inline.0.w", "inline.1.w", "shared.w"]
    assert "inline.1.w=%3" in graph.print_schedule()
    expected = np.tanh(np.tanh(np.tanh(X @ W) @ (2 * W)) @ (3 * W))
    np.testing.assert_allclose(run_module(module, TensorInput(X))[0], expected, atol=1e-5)


def test_cached_graphs_differ_when_arguments_do_and_die_with_their_ir():
    cache = addons.GraphCache()
    ir = popxl.Ir()
    with ir.main_graph:
        x = popxl.constant(X)
        graphs = [cache.create_graph(ops.softmax, x, axis) for axis in (-1, -2, -1)]  # hash(-1) == hash(-2)
        assert graphs[0] is graphs[2] is not graphs[1]
        module = Dense(W, cache=True)
        assert module.create_graph(x)[1].graph is module.create_graph(x=x)[1].graph
    alive = weakref.ref(ir)
    del ir, x, graphs, module
    gc.collect()
    assert alive() is None


def test_function_passes_only_tensors():
    ir = popxl.Ir()
    with ir.main_graph:
        scale = addons.function(lambda x, factor: x * factor)
        stream = addons.host_store(*scale(*scale(popxl.variable(X), 3), factor=3))
        assert len(ir.main_graph.called_graphs) == 1
    np.testing.assert_allclose(*run(ir, [stream]), 9 * X, rtol=1e-6)


class WrongOnPurpose(addons.Module):
    def build(self, x):
        self.aux["x"] = x
        return x * self.add_variable_input("w", lambda: DY)

    def build_grad(self, dy):
        self.var_grad["w"] = self.aux["x"] + 1
        return dy * 7


class Caller(addons.Module):
    def build(self, x):
        return self.call_module(WrongOnPurpose(), "inner")(x * 2)


def test_a_hand_written_gradient_is_used_through_calls():
    ir = popxl.Ir()
    with ir.main_graph:
        x = popxl.variable(X)
        factories, forward = Caller().create_graph(x)
        backward = forward.autodiff(grads_required=[forward.args.inner.w, forward.graph.inputs[0]])
        site = forward.bind(factories.init()).call_with_info(x)
        gradients = backward.call(popxl.constant(DY), args=backward.grad_graph_info.inputs_dict(site))
        streams = list(map(addons.host_store, gradients))
        with pytest.raises(RuntimeError, match="Use `call_module`"):
            WrongOnPurpose()(x)
    np.testing.assert_allclose(run(ir, streams), [2 * X + 1, 14 * DY], rtol=1e-6)


@pytest.mark.parametrize("recompute", [False, True])
def test_accumulators_keep_the_mean(recompute):
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        factories, forward = Dense(W).create_graph(popxl.constant(X))
        mean_factories, backward = addons.autodiff_with_accumulation(
            forward, [forward.args.w], grads_required=forward.graph.inputs[:1]
        )
        backward = addons.recompute_graph(backward) if recompute else backward
        weights, means = factories.init(), mean_factories.init()
        for x in X, 2 * X:
            site = forward.bind(weights).call_with_info(popxl.constant(x))
            (dx,) = backward.bind(means).call(
                popxl.constant(DY), args=backward.grad_graph_info.inputs_dict(site)
            )
        streams = [addons.host_store(t) for t in (dx, means.accum.w, means.mean_accum_counter)]
    dx, mean, count = run(ir, streams)
    first, second = dense_gradients(X, W, DY), dense_gradients(2 * X, W, DY)
    np.testing.assert_allclose(dx, second[0], atol=1e-5)
    np.testing.assert_allclose(mean, (first[1] + second[1]) / 2, atol=1e-5)
    assert count == 2


@pytest.mark.parametrize(
    ("ours", "theirs", "shape"),
    [
        (layers.Linear(3), torch.nn.Linear(4, 3), (2, 4)),
        (layers.Linear(3, bias=False), torch.nn.Linear(4, 3, bias=False), (4,)),
        (layers.LayerNorm(), torch.nn.LayerNorm(4), (2, 4)),
        (layers.GroupNorm(2), torch.nn.GroupNorm(2, 4), (2, 4, 3, 3)),
        (
            layers.Conv2D(6, (3, 1), paddings="same_upper"),
            torch.nn.Conv2d(4, 6, (3, 1), 1, "same"),
            (2, 4, 5, 5),
        ),
        (layers.Conv2D(6, 3, (2, 2), groups=2), torch.nn.Conv2d(4, 6, 3, 2, groups=2), (2, 4, 5, 5)),
    ],
)
def test_layers_match_pytorch(ours, theirs, shape):
    for seed, parameter in enumerate(theirs.parameters()):
        parameter.data = torch.tensor(random(*parameter.shape, seed=seed + 1))
    x = random(*shape)
    (y,) = run_module(ours, TensorInput(x), weights=lambda variables: ours.torch_mapping(variables, theirs))
    np.testing.assert_allclose(y, theirs(torch.tensor(x)).detach(), atol=1e-5)


def test_adam_unscales_and_clips():
    ir = popxl.Ir()
    with ir.main_graph:
        weight, stream = popxl.variable(X), popxl.h2d_stream(X.shape, popxl.float32)
        gradient, norm = ops.host_load(stream), popxl.constant(8.0)
        options = {"lr": 0.1, "eps": 0.5, "first_order_dtype": popxl.float32, "global_norm_max": 2.0}
        state, adam = AdamOptimizerStep().create_graph(
            weight, gradient, loss_scaling=2, global_norm=norm, **options
        )
        adam.bind(state.init()).call(weight, gradient, norm)
    expected = torch.tensor(X)
    reference = torch.optim.AdamW([expected], lr=0.1, eps=0.5)
    with popxl.Session(ir, "ipu_hw") as session:
        for seed in range(3):
            session.run({stream: 8 * random(3, 4, seed=seed)})
            expected.grad = torch.tensor(random(3, 4, seed=seed))
            reference.step()
    np.testing.assert_allclose(session.get_tensor_data(weight), expected, atol=1e-5)


def test_adam_corrects_a_float16_moment_in_float16():
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        weight, gradient = popxl.variable(np.zeros_like(W)), popxl.constant(W)
        state, adam = AdamOptimizerStep().create_graph(weight, gradient, lr=1, eps=0.0)
        adam.bind(state.init()).call(weight, gradient)
        stream = addons.host_store(weight)
    corrected = np.float16(0.1) * W.astype(np.float16) / np.float16(0.1)
    np.testing.assert_allclose(*run(ir, [stream]), -corrected / np.abs(W), rtol=3e-5)


@pytest.mark.parametrize(("rows", "labels_shape"), [((6,), (2, 3)), ((2, 3), (6,))])
def test_cross_entropy_takes_labels_of_any_shape(rows, labels_shape):
    logits, labels = torch.tensor(random(6, 5), requires_grad=True), np.arange(6) % 5
    ir = popxl.Ir()
    with ir.main_graph:
        x = popxl.variable(logits.reshape(*rows, 5))
        y = popxl.constant(labels.reshape(labels_shape), popxl.uint32)
        each = ir.create_graph(lambda x, y: ops.nll_loss(ops.softmax(x, -1), y, 0, "none"), x, y)
        backward = addons.autodiff(each, grads_required=each.inputs[:1])
        site = ops.call_with_info(each, x, y)
        fourth = popxl.constant(np.full(labels_shape, 0.25))
        (dx,) = backward.call(fourth, args=backward.grad_graph_info.inputs_dict(site))
        streams = list(map(addons.host_store, (*addons.cross_entropy_with_grad(x, y, ignore_index=0), dx)))
    loss, *gradients = run(ir, streams)
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(labels), ignore_index=0)
    expected.backward()
    np.testing.assert_allclose(loss, expected.item(), atol=1e-5)
    np.testing.assert_allclose(np.reshape(gradients, (2, 6, 5)), [logits.grad] * 2, atol=1e-5)


def test_calls_that_write_need_no_sequence():
    ir = popxl.Ir()
    with ir.main_graph:
        weight, gradient = popxl.variable(np.zeros(2, np.float32)), popxl.constant([1.0, -1.0])
        for lr in 1, 2:
            state, adam = AdamOptimizerStep().create_graph(weight, gradient, lr=lr, weight_decay=0)
            adam.bind(state.init()).call(weight, gradient)
    with popxl.Session(ir, "ipu_hw") as session:
        session.run()
    np.testing.assert_allclose(session.get_tensor_data(weight), [-3, 3], atol=1e-3)
