"""Trains a small CNN with BatchNorm on 2 replicas, to tell which way the stripes in a noisy image run."""

import torch
from torch import nn

import poptorch

SIDE, CLASSES = 12, 4


def stripes(count: int) -> torch.utils.data.TensorDataset:
    labels = torch.randint(CLASSES, (count,))
    angles = (labels * torch.pi / CLASSES).view(-1, 1, 1, 1)
    steps = torch.arange(SIDE)
    distances = steps.view(-1, 1) * angles.cos() + steps * angles.sin()
    images = torch.sin(1.5 * distances + 2 * torch.pi * torch.rand(count, 1, 1, 1))
    return torch.utils.data.TensorDataset(images + 0.5 * torch.randn_like(images), labels)


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(8, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.AdaptiveAvgPool2d(1)),
            *(nn.Flatten(), nn.Linear(16, CLASSES)),
        )

    def forward(self, images: torch.Tensor, labels: torch.Tensor | None = None) -> torch.Tensor:
        scores: torch.Tensor = self.layers(images)
        return scores if labels is None else nn.functional.cross_entropy(scores, labels)


def main() -> float:
    torch.manual_seed(0)
    model = Net()
    # Each replica keeps running statistics of its own, and the host gets those of the first.
    options = poptorch.Options().replicationFactor(2).deviceIterations(4).broadcastBuffers(False)
    loader = poptorch.DataLoader(options, stripes(256), batch_size=8, shuffle=True)
    trainer = poptorch.trainingModel(
        model, options, poptorch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    )
    for epoch in range(3):
        losses = [trainer(images, labels).mean().item() for images, labels in loader]
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")

    images, labels = stripes(64).tensors
    guesses = poptorch.inferenceModel(model.eval())(images).argmax(dim=1)
    accuracy = float((guesses == labels).float().mean())
    print(f"accuracy on new images: {accuracy:.0%}")
    return accuracy


if __name__ == "__main__":
    main()
