"""Compares unchanged pretrained models under poptorch.inferenceModel with PyTorch on the CPU."""

import argparse
import sys

import torch
import transformers

import models
import poptorch

TOLERANCE = 1e-3
MODELS = {
    "google-bert/bert-base-uncased": "AutoModelForMaskedLM",
    "distilbert/distilgpt2": "AutoModelForCausalLM",
    "microsoft/resnet-50": "AutoModelForImageClassification",
    "google/vit-base-patch16-224": "AutoModelForImageClassification",
}
TEXTS = (
    ["The tide came in faster than anyone on the beach expected.", "Short and padded."],
    ["Nobody had wound the clock.", "A second pair of sentences shows that nothing was baked in."],
)


def inputs(name: str, seed: int) -> dict[str, torch.Tensor]:
    if "Image" in MODELS[name]:
        return {"pixel_values": torch.from_numpy(models.image(seed))}
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(TEXTS[seed], padding="max_length", max_length=32, return_tensors="pt"))


def largest_error(name: str) -> float:
    """In the logits, over two inputs to one compiled model."""
    model = getattr(transformers, MODELS[name]).from_pretrained(name).eval()
    executor = poptorch.inferenceModel(model)
    with torch.no_grad():
        errors = [
            (executor(**x).logits - model(**x).logits).abs().max() for x in (inputs(name, 0), inputs(name, 1))
        ]
    return float(torch.stack(errors).max())


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-torch-models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}; by default, all")
    names = parser.parse_args().names or list(MODELS)
    if unknown := set(names) - set(MODELS):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    passed = True
    for name in names:
        error = largest_error(name)
        passed &= error <= TOLERANCE
        print(f"{'ok' if error <= TOLERANCE else 'FAILED':7}{name:32}{error:.1e}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
