"""`mdf places`."""


def places() -> None: ...
