"""Pre-trains BERT on random words. The defaults are BERT-Large on 4 IPUs, as Graphcore published it.

That is too much for a laptop to compute, so its weights have only shapes: use `ipusim estimate`.
"""

import argparse

import torch
from model import Bert, Config

import poptorch

MASKED_SHARE = 0.16


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", type=int, nargs="+", default=[3, 7, 7, 7], help="layers on each IPU")
    parser.add_argument(
        "--proportions", type=float, nargs="+", default=[0.15, 0.25], help="the last is for all later IPUs"
    )
    parser.add_argument("--hidden", type=int, default=Config.hidden)
    parser.add_argument("--heads", type=int, default=Config.heads)
    parser.add_argument("--vocabulary", type=int, default=Config.vocabulary)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--micro-batch", type=int, default=8)
    parser.add_argument("--accumulation", type=int, default=512)
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--no-recomputation", action="store_true")
    parser.add_argument(
        "--steps", type=int, default=0, help="train a model with real weights this many times"
    )
    return parser.parse_args()


def place(model: Bert, split: list[int]) -> None:
    """The heads return to the first IPU, which has the table that they share with the embedding."""
    for ipu, count in enumerate(split):
        if ipu and count:
            poptorch.BeginBlock(model.layers[sum(split[:ipu])], ipu_id=ipu)
    if len(split) > 1:
        poptorch.BeginBlock(model.heads, ipu_id=0)


def make_options(arguments: argparse.Namespace) -> poptorch.Options:
    options = poptorch.Options()
    options.replicationFactor(arguments.replicas)
    options.Training.gradientAccumulation(arguments.accumulation)
    options.setExecutionStrategy(poptorch.PipelinedExecution(poptorch.AutoStage.AutoIncrement))
    shares = arguments.proportions
    options.setAvailableMemoryProportion(
        {f"IPU{ipu}": shares[min(ipu, len(shares) - 1)] for ipu in range(len(arguments.split))}
    )
    options.Precision.setPartialsType(torch.half)
    options.Precision.enableStochasticRounding(True)
    state = poptorch.TensorLocationSettings().useOnChipStorage(False)
    options.TensorLocations.setOptimizerLocation(state.useReplicatedTensorSharding(arguments.replicas > 1))
    if arguments.no_recomputation:
        options._Popart.set("autoRecomputation", 0)
    return options


def random_batch(arguments: argparse.Namespace) -> list[torch.Tensor]:
    samples = arguments.micro_batch * arguments.accumulation * arguments.replicas
    text, masked = (samples, arguments.length), (samples, max(1, int(arguments.length * MASKED_SHARE)))
    limits = [
        (arguments.vocabulary, text),
        (2, text),
        (2, text),
        (arguments.length, masked),
        (arguments.vocabulary, masked),
        (2, (samples,)),
    ]
    return [torch.randint(limit, shape) for limit, shape in limits]


def main() -> None:
    arguments = parse_arguments()
    config = Config(sum(arguments.split), arguments.hidden, arguments.heads, arguments.vocabulary)
    with torch.device("cpu" if arguments.steps else "meta"):
        model = Bert(config).half()
    print(f"{sum(weight.numel() for weight in model.parameters()):,} parameters")
    place(model, arguments.split)
    optimizer = poptorch.optim.LAMB(
        model.parameters(),
        lr=0.006,
        weight_decay=0.01,
        loss_scaling=64.0,
        accum_type=torch.half,
        first_order_momentum_accum_type=torch.float,
        second_order_momentum_accum_type=torch.float,
    )
    train = poptorch.trainingModel(model, make_options(arguments), optimizer)
    batch = random_batch(arguments)
    train.compile(*batch)
    for step in range(arguments.steps):
        print(f"step {step}: loss {train(*batch).float().mean():.3f}")


if __name__ == "__main__":
    main()
