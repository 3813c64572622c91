import os

import pytest

from mdf._utils.extras import environment_while_loading


def test_variables_are_put_back_even_after_an_error(monkeypatch):
    monkeypatch.setenv("MDF_TEST_SET", "mine")
    before = dict(os.environ)
    with pytest.raises(ImportError), environment_while_loading(MDF_TEST_SET="1", MDF_TEST_UNSET="2"):
        assert (os.environ["MDF_TEST_SET"], os.environ["MDF_TEST_UNSET"]) == ("1", "2")
        raise ImportError
    assert dict(os.environ) == before
