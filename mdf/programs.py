"""Makes the folder apps/ of a checkout importable as `mdf.programs`, which is where a wheel puts it."""

from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "apps")]
