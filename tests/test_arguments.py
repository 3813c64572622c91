from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pytest

import mdf
from mdf._utils.arguments import checks_types, on_command_line, spelt
from mdf._utils.files import PathLike


@checks_types
def call(
    path: PathLike = "",
    names: str | Iterable[str] = (),
    *,
    count: int = 0,
    share: float = 0,
    more: Mapping | None = None,
):
    return "called"


@pytest.mark.parametrize(
    "given",
    [{"path": Path("a")}, {"names": {"a": 1}.keys()}, {"count": np.int32(1)}, {"share": 1}, {"more": {}}],
)
def test_what_fits_an_annotation_passes(given):
    assert call(**given) == "called"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"path": None}, "The argument path takes text or a path, not None."),
        ({"names": [1]}, "The argument names takes text or a list (each text), not this list."),
        ({"count": 2.5}, "The argument count takes a whole number, not the float 2.5."),
        ({"share": "1"}, "The argument share takes a number, not the str '1'."),
        ({"more": "a=1"}, "The argument more takes a dict or None, not the str 'a=1'."),
    ],
)
def test_a_wrong_type_is_named(given, message):
    with pytest.raises(mdf.MdfError) as raised:
        call(**given)
    assert str(raised.value) == message and isinstance(raised.value, TypeError)


def test_a_remedy_names_the_flag_only_on_the_command_line():
    with on_command_line():
        assert spelt("--yes", "yes=True") == "--yes"
    assert spelt("--yes", "yes=True") == "yes=True"
