"""`mdf convert`."""

from typing import Annotated

from typer import Option

import mdf
from mdf.cli.options import ModelArgument, Out


def convert(
    model: ModelArgument,
    to: Annotated[str, Option("--to", metavar="FORMAT", help="onnx or litert.")],
    out: Out,
) -> None:
    """Write a Keras model as one ONNX or LiteRT file, checked against Keras."""
    made = mdf.convert(model, to, out)
    print(
        f"Wrote {made.path} ({made.path.stat().st_size / 1000:,.0f} kB). "
        f"In {made.format}'s runtime it differs from Keras by at most {made.difference:.1e}."
    )
