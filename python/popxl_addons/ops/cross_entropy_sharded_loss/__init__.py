"""Cross entropy over classes that are spread over replicas."""

from .cross_entropy_sharded_loss import cross_entropy_sharded_loss

__all__ = ["cross_entropy_sharded_loss"]
