# SHIM
# ruff: noqa
SLOTS = "slots"


def epochs(log, protocol, start):  # type: ignore
    return log.with_closes(log.slots[log.slots[:, 0] >= start], start), None
