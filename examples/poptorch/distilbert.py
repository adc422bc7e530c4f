"""Fine-tunes DistilBERT on sentiment, pipelined over 4 IPUs with gradient accumulation and recomputation.

It needs the package `transformers`, which downloads the model.
"""

import argparse
import copy
import itertools
import random
import sys

import torch
import transformers

import poptorch

MODEL = "distilbert/distilbert-base-uncased"
LAYER_IPUS = (1, 1, 2, 2, 3, 3)  # the embeddings have IPU 0 to themselves
MICRO_BATCH, ACCUMULATION, TOKENS = 1, 8, 16  # 4 stages need at least 7 micro-batches
TOLERANCE = 1e-3

Batch = dict[str, torch.Tensor]


def batches(count: int) -> list[Batch]:
    """Sentences made from templates. Each one's label is that of its adjective."""
    subjects = ("The film", "Her novel", "This soup", "Our hotel", "The concert", "That lecture")
    verbs = ("was", "turned out to be", "is, all things considered,", "seemed")
    adjectives = (
        ("dreadful", "dull", "a mess", "disappointing"),
        ("wonderful", "superb", "a joy", "charming"),
    )
    samples = [
        (f"{subject} {verb} {adjective}.", label)
        for subject, verb, label in itertools.product(subjects, verbs, (0, 1))
        for adjective in adjectives[label]
    ]
    tokenizer, choose = transformers.AutoTokenizer.from_pretrained(MODEL), random.Random(0)
    result = []
    for _ in range(count):
        texts, labels = zip(*choose.sample(samples, MICRO_BATCH * ACCUMULATION), strict=True)
        tokens = tokenizer(list(texts), padding="max_length", max_length=TOKENS, return_tensors="pt")
        result.append(
            {name: tokens[name] for name in ("input_ids", "attention_mask")}
            | {"labels": torch.tensor(labels)}
        )
    return result


def split_over_ipus(model: transformers.DistilBertForSequenceClassification) -> None:
    poptorch.BeginBlock(model.distilbert.embeddings, "embeddings", ipu_id=0)
    for index, (layer, ipu) in enumerate(zip(model.distilbert.transformer.layer, LAYER_IPUS, strict=True)):
        poptorch.BeginBlock(layer, f"layer{index}", ipu_id=ipu)
        layer.register_forward_hook(lambda _layer, _inputs, output: poptorch.recomputationCheckpoint(output))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--compare", action="store_true", help="turn dropout off, and train on the CPU too")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    no_dropout = dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), 0.0)
    model = transformers.DistilBertForSequenceClassification.from_pretrained(
        MODEL, **(no_dropout if arguments.compare else {})
    ).train()
    reference = copy.deepcopy(model)
    reference_optimizer = torch.optim.AdamW(reference.parameters(), lr=5e-5)

    split_over_ipus(model)
    options = poptorch.Options().outputMode(poptorch.OutputMode.All)
    options.Training.gradientAccumulation(ACCUMULATION)
    trainer = poptorch.trainingModel(model, options, torch.optim.AdamW(model.parameters(), lr=5e-5))

    worst = 0.0
    for step, batch in enumerate(batches(arguments.steps)):
        loss = trainer(**batch).loss.mean().item()
        line = f"step {step}: loss {loss:.6f}"
        if arguments.compare:
            reference_optimizer.zero_grad()
            expected = reference(**batch).loss
            expected.backward()
            reference_optimizer.step()
            worst = max(worst, abs(loss - expected.item()))
            line += f", PyTorch {expected.item():.6f}"
        print(line, flush=True)
    if arguments.compare:
        print(f"The losses differ by at most {worst:.1e}")
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
