"""The vendor's compiled module, from which some programs import what `popart` has."""

from popart import *  # noqa: F403
