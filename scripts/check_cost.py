"""What --check-numerics and --check-against cost in CPU time, on a float16 transformer."""

import argparse
import os
import time

import torch

import poptorch

CHECKS = {
    "none": {},
    "check-numerics": {"IPUSIM_CHECK_NUMERICS": "true"},
    "check-against": {"IPUSIM_CHECK_AGAINST": "float32"},
}


class Block(torch.nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm, self.second_norm = torch.nn.LayerNorm(width), torch.nn.LayerNorm(width)
        self.qkv, self.project = torch.nn.Linear(width, 3 * width), torch.nn.Linear(width, width)
        self.up, self.down = torch.nn.Linear(width, 4 * width), torch.nn.Linear(4 * width, width)
        self.activation: torch.nn.Module = torch.nn.GELU()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.first_norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        is_later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).triu(1)
        scores = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(is_later, torch.finfo(x.dtype).min)
        x = x + self.project((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        result: torch.Tensor = x + self.down(self.activation(self.up(self.second_norm(x))))
        return result


class Transformer(torch.nn.Module):
    def __init__(self, layers: int, width: int, heads: int, words: int = 256) -> None:
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(words, width), torch.nn.Linear(width, words)
        self.layers = torch.nn.Sequential(*(Block(width, heads) for _ in range(layers)))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits = self.head(self.layers(self.embed(tokens)))
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens.roll(-1, 1).flatten())


def least_seconds(given: argparse.Namespace, trains: bool) -> dict[str, float]:
    """The programs take turns, so that a busy computer slows them alike."""
    tokens = torch.randint(256, (given.batch, given.length))
    programs = {}
    for name, variables in CHECKS.items():
        os.environ.update(variables)
        torch.manual_seed(0)
        model = Transformer(given.layers, given.width, given.width // 64).half()
        optimizer = poptorch.optim.SGD(model.parameters(), lr=0.001, loss_scaling=1024)
        programs[name] = (
            poptorch.trainingModel(model, optimizer=optimizer) if trains else poptorch.inferenceModel(model)
        )
        programs[name](tokens)
        for variable in variables:
            del os.environ[variable]
    seconds = dict.fromkeys(CHECKS, float("inf"))
    for _ in range(given.runs):
        for name, program in programs.items():
            start = time.process_time()
            program(tokens)
            seconds[name] = min(seconds[name], time.process_time() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-cost", description=__doc__)
    for name, default in {"layers": 12, "width": 256, "batch": 2, "length": 128, "runs": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    for trains in (False, True):
        seconds = least_seconds(given, trains)
        print("Training" if trains else "Inference")
        for name, taken in seconds.items():
            print(f"  {name:15} {taken:7.3f} s  {taken / seconds['none']:5.2f}x")


if __name__ == "__main__":
    main()
