"""The figures of each float format."""

from typing import NamedTuple


class FpDef(NamedTuple):
    num_exp_bits: int
    num_mantissa_bits: int
    fix_exponent_bias: int
    include_denorm: bool
    has_nans: bool  # which take the highest exponent
    max_value: float
    max_exp: int
    min_exp: int


ieee_fp32_no_denorms = FpDef(8, 23, 127, False, True, max_value=3.4028235e38, max_exp=127, min_exp=-126)
ieee_fp16_denorms = FpDef(5, 10, 15, True, True, max_value=65504, max_exp=15, min_exp=-14)
float8_152_def = FpDef(5, 2, 16, True, False, max_value=57344, max_exp=15, min_exp=-17)
float8_143_def = FpDef(4, 3, 8, True, False, max_value=240, max_exp=7, min_exp=-10)
