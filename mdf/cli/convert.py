"""`mdf convert`."""


def convert() -> None: ...
