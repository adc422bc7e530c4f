"""Products, convolutions, norms, pools and attention, against PyTorch."""

import copy

import pytest
import torch
from poptorch_oracle import Calls, check, check_values
from torch import nn
from torch.nn import functional as F

import poptorch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def randn(*shapes):
    return [torch.randn(shape) for shape in shapes]


def test_products():
    def products(a, b, v, c):
        return (
            F.linear(a, b[0].t(), c[0]),
            F.linear(v, v),
            torch.addmm(c, a[0], b[0], beta=0.5, alpha=2),
            torch.baddbmm(c, a, b),
            torch.addbmm(c, a, b, alpha=-1),
            torch.addmv(c[:, 0], a[0], v),
            torch.dot(v, v),
            v @ b,
        )

    check(products, *randn((2, 3, 4), (2, 4, 5), (4,), (3, 5)))


def test_a_term_with_a_factor_of_zero_is_not_read():
    a, b = randn((2, 3, 4), (2, 4, 3))
    check_values(lambda c, a, b: torch.baddbmm(c, a, b, beta=0), torch.full([3], torch.nan), a, b)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions():
    def convolutions(x, w, b):
        return (
            F.conv2d(x, w, b, stride=(2, 1), padding=1, groups=2),
            F.conv2d(x[0], w, padding="same", groups=2),
            F.conv1d(x[:, :2, 0], w[:, :, 0], b, dilation=2, padding="valid"),
            F.conv3d(x[:, None], w[:, None], b),
            F.conv_transpose2d(x, w, b, stride=2, padding=1, output_padding=(1, 0), groups=2),
            F.conv_transpose1d(x[0, :, 0], w[:, :, 0], dilation=2),
        )

    check(convolutions, *randn((2, 4, 5, 6), (4, 2, 2, 3), (4,)), tolerance=1e-4)


def test_activations_decide_the_dtype():
    layers = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.Linear(3, 5), nn.LayerNorm(5)).eval()
    x = torch.randn(2, 2, 5)
    torch.testing.assert_close(
        poptorch.inferenceModel(layers)(x.half()), layers(x).half(), atol=1e-2, rtol=1e-2
    )


def test_norms():
    def norms(x, w, b):
        return (
            F.batch_norm(x, None, None, w, b, training=True),
            F.batch_norm(x, torch.full([4], 0.5), torch.full([4], 2.0), w),
            F.instance_norm(x, weight=w, eps=0.1),
            F.group_norm(x, 2, w, b),
            F.layer_norm(x, [4], w, b),
            F.layer_norm(x, [4], None, b),
            F.layer_norm(x, [4, 4]),
            F.rms_norm(x, [4], w),
        )

    check(norms, *randn((3, 4, 4), (4,), (4,)), tolerance=1e-4)


@pytest.mark.parametrize("kind", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_running_statistics_change_only_in_a_training_model(kind):
    class Twice(Calls):
        def forward(self, x):
            return F.mse_loss(self.function(self.function(x) * x), x)

    model, x = Twice(kind(3, momentum=0.3, affine=True, track_running_stats=True)), torch.randn(4, 3, 5)
    reference = copy.deepcopy(model)
    inference = poptorch.inferenceModel(model)
    inference(x)
    inference.copyWeightsToHost()
    assert not model.function.running_mean.any()
    trainer = poptorch.trainingModel(model, optimizer=torch.optim.SGD(model.parameters(), lr=0))
    for _ in range(2):
        torch.testing.assert_close(trainer(x), reference(x))
    for name in ("running_mean", "running_var"):
        torch.testing.assert_close(getattr(model.function, name), getattr(reference.function, name))


def test_pools():
    def pools(x):
        pooled, indices = F.max_pool2d(x, 2, return_indices=True)
        return (
            F.max_pool1d(x[0], 2),
            F.max_pool2d(x.relu() + 0 * x, 3, 2, 1),
            F.max_pool2d(x, (3, 2), 2, 1, (2, 1), ceil_mode=True, return_indices=True),
            F.max_pool3d(x, 2, 1, return_indices=True),
            F.max_unpool2d(pooled, indices, 2, output_size=[7, 6]),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, divisor_override=5),
            F.adaptive_avg_pool2d(x, 1),
            F.adaptive_avg_pool3d(x, (2, 3, 9)),
            F.adaptive_max_pool1d(x[0], 2, return_indices=True),
            F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
        )

    check(pools, torch.randn(2, 3, 7, 6))


def test_attention():
    def attention(q, k, v, bias, mask):
        attend = F.scaled_dot_product_attention
        return (
            attend(q, k, v),
            attend(q, k, v, is_causal=True, scale=0.3),
            attend(q, k, v, mask),
            attend(q, k, v, bias + hidden),
            attend(q, k[:, :2], v[:, :2], enable_gqa=True),
        )

    mask = torch.rand(3, 5) < 0.7
    mask[1] = False  # a query that sees nothing
    hidden = torch.zeros(3, 5).masked_fill(~mask, -torch.inf)
    check(attention, *randn((2, 4, 3, 6), (2, 4, 5, 6), (2, 4, 5, 2), (4, 3, 5)), mask)


def test_attention_drops_weights():
    q, v = torch.zeros(1, 40, 4), torch.eye(40)[None]
    y = poptorch.inferenceModel(Calls(F.scaled_dot_product_attention))(q, q, v, dropout_p=0.25) * 40
    torch.testing.assert_close(y[y != 0], torch.full_like(y[y != 0], 4 / 3))
    assert 0.2 < (y == 0).float().mean() < 0.3


def test_interpolation():
    def resized(x):
        return [
            F.interpolate(x, mode=mode, **size, **options)
            for size in ({"size": (3, 13)}, {"scale_factor": (2, 0.7)})
            for mode, options in (
                ("nearest", {}),
                ("nearest-exact", {}),
                ("bilinear", {"align_corners": True}),
                ("bilinear", {"antialias": True}),
                ("bicubic", {}),
            )
        ]

    check(resized, torch.randn(1, 2, 5, 6))


def test_linear_interpolation_is_refused_as_on_hardware():
    with pytest.raises(poptorch.Error, match="only 'nearest' is supported for a 3D input"):
        poptorch.inferenceModel(nn.Upsample(scale_factor=2, mode="linear"))(torch.randn(1, 2, 3))


def test_distances():
    def distances(a, b):
        by_product = torch.cdist(a, b, compute_mode="use_mm_for_euclid_dist")
        return torch.cdist(a, a), torch.cdist(a, b, 3), by_product, F.pdist(b, 1)

    check(distances, *randn((2, 3, 4), (5, 4)))


def test_bilinear():
    check(nn.Bilinear(3, 4, 2), *randn((5, 3), (5, 4)))


def test_a_frozen_batch_norm_keeps_its_statistics():
    norm = nn.BatchNorm1d(3).eval()
    check(norm, torch.randn(4, 3))
    assert not norm.running_mean.any()


def test_strided_groups_take_every_nth_channel():
    options = poptorch.Options()
    options._Popart.set("groupNormStridedChannelGrouping", True)
    x, w = randn((2, 6, 3), (6,))
    y = poptorch.inferenceModel(Calls(lambda x, w: F.group_norm(x, 2, w)), options)(x, w)
    for first in range(2):
        torch.testing.assert_close(y[:, first::2], F.group_norm(x[:, first::2], 1, w[first::2]))


def test_a_transformer():
    class Masked(Calls):
        def forward(self, source, target, is_padding):
            causal = nn.Transformer.generate_square_subsequent_mask(3)
            masks = {"tgt_mask": causal, "tgt_is_causal": True, "src_key_padding_mask": is_padding}
            attend = self.function.encoder.layers[0].self_attn
            return self.function(source, target, **masks), attend(target, source, source, is_padding)

    model = Masked(nn.Transformer(4, 2, 1, 1, 8, dropout=0, batch_first=True))
    check(model, *randn((2, 5, 4), (2, 3, 4)), torch.arange(5) >= torch.tensor([[5], [3]]), tolerance=1e-4)


@pytest.mark.filterwarnings("ignore:.*nested")
@pytest.mark.parametrize("training", [False, True])
def test_a_transformer_takes_its_masks_as_inputs(training):
    model = torch.nn.Transformer(4, 2, 1, 1, 8, dropout=0.0, batch_first=True).train(training)
    padding = torch.tensor([[False, False, True], [False, False, False]])

    def translate(x, padding, mask):
        return model(x, x, tgt_mask=mask, src_key_padding_mask=padding, memory_key_padding_mask=padding)

    check_values(translate, torch.randn(2, 3, 4), padding, model.generate_square_subsequent_mask(3))


def test_groups_of_rows_meet_their_own_matrices():
    rows, matrices, ends = torch.randn(5, 4), torch.randn(3, 4, 8), torch.tensor([2, 2, 5], dtype=torch.int32)
    check_values(lambda a, b, c: torch.nn.functional.grouped_mm(a, b, offs=c), rows, matrices, ends)
