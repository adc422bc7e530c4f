"""Which of PyTorch's ops the vendor's PopTorch would refuse, though we run them."""

import functools

import torch
from torch._ops import OpOverload

from . import schemas

_MADE_OF_OTHERS = (
    torch._C.DispatchKey.CompositeImplicitAutograd,
    torch._C.DispatchKey.CompositeExplicitAutograd,
)
# The ops of PopTorch 3.4 that are not made of others.
_VENDORS = frozenset(
    """_cdist_forward _embedding_bag _index_put_impl _local_scalar_dense _log_softmax _prelu_kernel
    _reshape_alias _softmax _weight_norm_interface abs acos acosh adaptive_avg_pool2d
    adaptive_avg_pool3d add addcdiv addcmul addmm addmv all amax amin any arange argmax argmin
    as_strided asin asinh atan atan2 atanh avg_pool2d avg_pool3d baddbmm bernoulli binary_cross_entropy
    bincount bitwise_and bitwise_not bitwise_or bitwise_xor bmm bucketize cat ceil clamp clamp_max
    clamp_min col2im copy cos cosh count_nonzero cumprod cumsum div dot elu empty empty_strided eq
    equal erf erfc exp expm1 exponential fill flip floor floor_divide fmod frac gather ge gelu glu gt
    hardshrink hardsigmoid hardswish hardtanh im2col index index_fill index_reduce index_select isnan
    le leaky_relu linalg_cross linalg_vector_norm log log10 log1p log2 log_sigmoid_forward logical_and
    logical_not logical_or logsumexp lt masked_fill max max_pool2d_with_indices max_pool3d_with_indices
    maximum mean median min minimum mish mm mse_loss mul nansum native_batch_norm ne neg
    new_empty_strided nll_loss2d_forward nll_loss_forward nonzero norm normal pixel_shuffle pow prod
    random randperm reciprocal reflection_pad1d reflection_pad2d relu remainder replication_pad1d
    replication_pad2d replication_pad3d resize roll round rrelu_with_noise rsqrt rsub scatter
    scatter_add scatter_reduce select_scatter sigmoid sign silu sin sinh smooth_l1_loss softplus
    softshrink sort sqrt std std_mean sub sum tan tanh threshold topk triu trunc unfold uniform
    upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d
    upsample_nearest3d upsample_trilinear3d var var_mean view where zero""".split()  # noqa: SIM905
)


@functools.cache
def is_missing_on_hardware(op: OpOverload) -> bool:
    name = schemas.name_of(op)
    if op.namespace != "aten" or name.removesuffix("_") in _VENDORS:
        return False
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return not any(has_kernel(op._name, key) for key in _MADE_OF_OTHERS)
