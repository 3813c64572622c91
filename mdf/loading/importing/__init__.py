"""Loading one table from a user's own file or frame, for `mdf import`."""


def __getattr__(name: str) -> __import__("typing").Any:  # type: ignore  # SHIM
    if name != "import_table":  # SHIM
        raise AttributeError(name)  # SHIM
    return __import__("mdf.loading." + name, fromlist=[name]).import_table  # SHIM
