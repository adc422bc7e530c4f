"""Trains the GPT of model.py on four IPUs, with Adam's state sharded in streaming memory.

Run it with `ipusim run examples/gpt/train.py`, or with plain `python`.
"""

from collections.abc import Iterator

import numpy as np
from model import Config, Gpt

import popxl
import popxl_addons as addons
from popxl import Tensor, ops
from popxl_addons.array_munging import tensor_parallel_input
from popxl_addons.layers import Embedding
from popxl_addons.optimizers import AdamOptimizerStep
from popxl_addons.remote import load_remote, store_remote
from popxl_addons.rts import gather_replica_sharded_tensor, reduce_replica_sharded_tensor


def update(
    config: Config, name: str, weight: Tensor, gradient: Tensor, group: popxl.ReplicaGrouping
) -> addons.NamedTensors:
    """Each of the replicas that have this weight updates one shard of it. Returns Adam's variables."""
    gradient_shard = reduce_replica_sharded_tensor(gradient, "mean", group)
    shard = ops.collectives.replica_sharded_slice(weight, group)
    factories, adam = AdamOptimizerStep().create_graph(
        shard,
        gradient_shard,
        group,
        lr=config.learning_rate,
        eps=config.epsilon,
        weight_decay=config.weight_decay,
        first_order_dtype=popxl.float32,
    )
    buffers = addons.named_variable_buffers(
        factories, shard_over_dict=False
    )  # the moments are shards already
    state = load_remote(buffers)
    adam.bind(state).call(shard, gradient_shard)
    store_remote(buffers, state)
    ops.var_updates.copy_var_update_(weight, gather_replica_sharded_tensor(shard, replica_group=group))
    return factories.init_remote(buffers, 0, f"adam.{name}")


def create_session(config: Config) -> addons.TaskSession:
    """A session whose every run is one step of training."""
    ir = popxl.Ir(replication=config.replicas)
    with ir.main_graph, popxl.in_sequence():
        spec = (config.batch * config.length,), popxl.int32
        inputs = addons.InputStreams(tokens=spec, targets=spec)
        outputs = addons.OutputStreams(loss=((), popxl.float32))
        batch = [ops.host_load(stream) for stream in inputs]

        factories, forward = Gpt(config).create_graph(*batch)
        names, parameters = forward.args.unpack()
        backward = addons.autodiff(forward, grads_required=parameters)
        weights = factories.init("model")

        site = forward.bind(weights).call_with_info(*batch)
        ops.host_store(outputs.loss, site.outputs[0])
        gradients = backward.call(popxl.constant(1.0), args=backward.grad_graph_info.inputs_dict(site))
        adam = {
            name: update(config, name, weights[name], gradient, factories[name].replica_grouping)
            for name, gradient in zip(names, gradients, strict=True)
        }
    state = addons.NamedTensors(model=weights, adam=addons.NamedTensors.from_dict(adam))
    return addons.TaskSession(inputs, outputs, state, ir=ir, device_desc="ipu_hw")


def batches(config: Config, seed: int = 0) -> Iterator[np.ndarray]:
    """Sequences in which each token has a fixed successor, which the model can learn quickly."""
    random = np.random.default_rng(seed)
    successor = random.permutation(config.vocabulary)
    while True:
        columns = [random.integers(config.vocabulary, size=config.data_parallel * config.batch)]
        for _ in range(config.length):
            columns.append(successor[columns[-1]])
        yield np.stack(columns, axis=1).astype(np.int32)


def train_step(config: Config, session: addons.TaskSession, sequences: np.ndarray) -> float:
    """Returns the mean loss, before the update."""
    offsets = Embedding.get_offsets(config.vocabulary, config.tensor_parallel).tolist()

    def for_replicas(tokens: np.ndarray) -> np.ndarray:
        by_group = tokens.reshape(config.data_parallel, -1)
        return tensor_parallel_input(
            by_group, config.tensor_parallel, config.replicas, lambda t, i: t - offsets[i]
        )

    tokens, targets = session.inputs
    results = session.run({tokens: for_replicas(sequences[:, :-1]), targets: for_replicas(sequences[:, 1:])})
    return float(results[session.outputs.loss].mean())


def main() -> None:
    config = Config()
    with create_session(config) as session:
        for step, sequences in zip(range(20), batches(config), strict=False):
            print(f"step {step:2}  loss {train_step(config, session, sequences):.4f}")


if __name__ == "__main__":
    main()
