"""Recurrent layers, against PyTorch."""

import pytest
import torch
from poptorch_oracle import Calls, check
from torch import nn
from torch.nn.utils import rnn

import poptorch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.LSTM, {"proj_size": 2}),
        (nn.GRU, {"bidirectional": True}),
        (nn.RNN, {"nonlinearity": "relu", "bias": False}),
    ],
)
def test_layers(kind, settings):
    check(kind(3, 4, **settings), torch.randn(3, 2, 3))


def test_a_given_state_without_a_batch():
    check(nn.RNN(3, 4, 2), torch.randn(5, 3), torch.randn(2, 4))


class Packs(Calls):
    def forward(self, x, lengths=(2, 4, 1)):
        packed, state = self.function(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        return rnn.pad_packed_sequence(packed, True, padding_value=7, total_length=5), state


def test_packed_sequences():
    check(Packs(nn.LSTM(3, 2, bidirectional=True)), torch.randn(3, 5, 3))


def test_the_lengths_of_packed_sequences_cannot_be_an_input():
    with pytest.raises(poptorch.Error, match="depends on its lengths"):
        poptorch.inferenceModel(Packs(nn.GRU(3, 2)))(torch.randn(3, 5, 3), torch.tensor([2, 4, 1]))


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_cells(kind):
    check(kind(3, 4), torch.randn(2, 3))
