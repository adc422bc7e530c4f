"""Weight updates, as modules whose variables are the optimizer's state."""

from popxl_addons.optimizers.adam import AdamOptimizerStep as AdamOptimizerStep
