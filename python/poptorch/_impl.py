"""Private names of the vendor's that its test helpers use."""


def isDispatchTracing() -> bool:
    """False, since forward's tensors need no "ipu" device here."""
    return False
