"""Lists of dtypes, for parametrising tests."""

from popxl import dtypes as _dtypes

__all__ = ["get_all_dtypes", "get_all_int_dtypes"]


def get_all_dtypes() -> list[_dtypes.dtype]:
    """All but bool."""
    return [each for each in _dtypes._STR_TO_POPXL.values() if each is not _dtypes.bool]


def get_all_int_dtypes(include_signed: bool = True, include_unsigned: bool = True) -> list[_dtypes.dtype]:
    ints = [each for each in get_all_dtypes() if each.is_int]
    return [each for each in ints if (include_signed if each.is_signed else include_unsigned)]
