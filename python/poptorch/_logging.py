"""PopTorch's log."""

import logging

logger = logging.getLogger("poptorch::python")
