"""The squared norm of a scaled gradient."""

from .grad_reduce_square_add import grad_reduce_square_add

__all__ = ["grad_reduce_square_add"]
