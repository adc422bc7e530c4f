"""BERT with its two pre-training heads, for PopTorch."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

import poptorch

_MASKED_SCORE = -1000.0  # far enough down for the softmax, and safe in float16


@dataclass
class Config:
    layers: int = 24
    hidden: int = 1024
    heads: int = 16
    vocabulary: int = 30522
    positions: int = 512
    embedding_slices: int = 2
    dropout: float = 0.1


class Embedding(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.words = nn.Embedding(config.vocabulary, config.hidden)
        self.positions = nn.Embedding(config.positions, config.hidden)
        self.segments = nn.Embedding(2, config.hidden)
        self.norm = nn.LayerNorm(config.hidden)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, tokens: Tensor, segments: Tensor) -> Tensor:
        x = self.words(tokens) + self.segments(segments) + self.positions.weight[: tokens.shape[1]]
        result: Tensor = self.dropout(self.norm(x))
        return result


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = config.heads
        self.project = nn.Linear(config.hidden, 3 * config.hidden)
        self.dropout = nn.Dropout(config.dropout)
        self.join = nn.Linear(config.hidden, config.hidden)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        batch, length, hidden = x.shape
        parts = self.project(x).reshape(batch, length, 3, self.heads, -1)
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
        scores = query @ key.transpose(2, 3) * query.shape[-1] ** -0.5 + mask
        mixed = self.dropout(scores.softmax(-1)) @ value
        result: Tensor = self.join(mixed.transpose(1, 2).reshape(batch, length, hidden))
        return result


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.attention_norm = nn.LayerNorm(config.hidden)
        self.widen = nn.Linear(config.hidden, 4 * config.hidden)
        self.narrow = nn.Linear(4 * config.hidden, config.hidden)
        self.norm = nn.LayerNorm(config.hidden)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x, mask)))
        x = self.norm(x + self.dropout(self.narrow(functional.gelu(self.widen(x)))))
        result: Tensor = poptorch.recomputationCheckpoint(x)
        return result


class Heads(nn.Module):
    """Guesses the masked words, with the embedding's own table, and whether two sentences are a pair."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.slices = config.embedding_slices
        self.transform = nn.Sequential(
            nn.Linear(config.hidden, config.hidden), nn.GELU(), nn.LayerNorm(config.hidden)
        )
        self.word_bias = nn.Parameter(torch.zeros(config.vocabulary))
        self.pair = nn.Sequential(
            nn.Linear(config.hidden, config.hidden), nn.Tanh(), nn.Linear(config.hidden, 2)
        )

    def forward(self, x: Tensor, table: Tensor, places: Tensor, words: Tensor, is_pair: Tensor) -> Tensor:
        batch, length, _ = x.shape
        rows = places + torch.arange(batch).unsqueeze(1) * length
        masked = self.transform(x.flatten(0, 1).index_select(0, rows.flatten()))
        by_words = poptorch.MatMulSerializationMode.OutputChannels
        logits = poptorch.serializedMatMul(masked, table.T, by_words, self.slices) + self.word_bias
        word_loss = functional.cross_entropy(logits, words.flatten(), ignore_index=0)
        pair_loss = functional.cross_entropy(self.pair(x[:, 0]), is_pair)
        return poptorch.identity_loss(word_loss + pair_loss, "none")


class Bert(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding = Embedding(config)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        self.heads = Heads(config)

    def forward(
        self,
        tokens: Tensor,
        segments: Tensor,
        is_token: Tensor,
        places: Tensor,
        words: Tensor,
        is_pair: Tensor,
    ) -> Tensor:
        x = poptorch.recomputationCheckpoint(self.embedding(tokens, segments))
        mask = ((1 - is_token.to(x.dtype)) * _MASKED_SCORE)[:, None, None]
        for layer in self.layers:
            x = layer(x, mask)
        loss: Tensor = self.heads(x, self.embedding.words.weight, places, words, is_pair)
        return loss
