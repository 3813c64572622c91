"""`mdf features`."""


def features() -> None: ...
