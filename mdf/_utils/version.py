"""The version of mdf, where the modules that the package itself refers to can import it."""

__version__ = "0.1.0"
