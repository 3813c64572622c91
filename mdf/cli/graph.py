"""`mdf graph`."""


def graph() -> None: ...
