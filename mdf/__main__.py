"""`python -m mdf`."""

from mdf.cli import main

main()
