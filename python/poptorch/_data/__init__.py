"""DataLoader and AsynchronousDataAccessor, built on torch.utils.data."""

from ._accessor import AsynchronousDataAccessor as AsynchronousDataAccessor
from ._legacy import accept_sampler_data_source
from ._loader import DataLoader as DataLoader

accept_sampler_data_source()
