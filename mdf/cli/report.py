"""`mdf report`."""


def report() -> None: ...
