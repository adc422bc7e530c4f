"""examples/gpt against the same model, whole, in PyTorch."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

SPLIT_AXES = {"words.weight": 0, "qkv.weight": 1, "out.weight": 0, "up.weight": 1, "up.bias": 0}
SPLIT_AXES |= {"down.weight": 0, "head.weight": 1}


def whole_weights(session):
    weights = {}
    for name, array in session.get_named_tensors_data().model.to_dict().items():
        axis = SPLIT_AXES.get(".".join(name.split(".")[-2:]))
        weights[name] = torch.tensor(
            array if axis is None else np.concatenate(array, axis), requires_grad=True
        )
    return weights


def torch_loss(config, w, sequences):
    def norm(x, name):
        return F.layer_norm(x, [config.width], w[f"{name}.weight"], w[f"{name}.bias"])

    x = w["words.weight"][sequences[:, :-1]] + w["positions.weight"]
    for block in (f"block{layer}" for layer in range(config.layers)):
        packed = norm(x, f"{block}.attention_norm") @ w[f"{block}.attention.qkv.weight"]
        query, key, value = packed.unflatten(2, (config.heads, -1)).transpose(1, 2).chunk(3, -1)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2) @ w[f"{block}.attention.out.weight"]
        up, bias, down = (
            w[f"{block}.feed_forward.{name}"] for name in ("up.weight", "up.bias", "down.weight")
        )
        x = x + F.gelu(norm(x, f"{block}.feed_forward_norm") @ up + bias, approximate="tanh") @ down
    logits = norm(x, "norm") @ w["head.weight"]
    return F.cross_entropy(logits.flatten(0, 1), sequences[:, 1:].flatten())


def test_losses_follow_pytorch(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples/gpt")
    import train

    np.random.seed(1)  # noqa: NPY002
    config = train.Config()
    session = train.create_session(config)
    weights = whole_weights(session)
    adam = torch.optim.AdamW(
        weights.values(), config.learning_rate, eps=config.epsilon, weight_decay=config.weight_decay
    )
    ours, theirs = [], []
    with session:
        for _, sequences in zip(range(20), train.batches(config), strict=False):
            ours.append(train.train_step(config, session, sequences))
            loss = torch_loss(config, weights, torch.tensor(sequences).long())
            adam.zero_grad()
            loss.backward()
            adam.step()
            theirs.append(loss.item())
    print(f"from {ours[0]} to {ours[-1]}; largest difference {np.abs(np.subtract(ours, theirs)).max()}")
    assert ours[-1] < ours[0] / 2
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)
