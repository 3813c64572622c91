import hmac
import json
import stat

import polars as pl
import pytest

import mdf
from mdf.privacy.pseudonyms import Pseudonyms

KEY = bytes(32)
LINE = {"battery.csv": "1522137600000\t0.5\t0\n"}


@pytest.mark.parametrize("region", ["IT", None])
def test_one_number_has_one_pseudonym(region):
    numbers = pl.Series(["+39 333 1234567", "3331234567", "0039 333-123-4567", "3331234568", "-2", ""])
    first, *rest = Pseudonyms(KEY, region).of(numbers, "phone")
    assert [pseudonym == first for pseudonym in rest[:3]] == [True, True, False]
    assert rest[3:] == [None, None]


def test_an_address_is_normalised_then_keyed():
    spellings = pl.Series(["00:00:5E:00:53:AB", " 00-00-5e-00-53-ab", "00005e0053ab"])
    digest = hmac.digest(KEY, b"address:00:00:5e:00:53:ab", "sha256")
    expected = "".join(chr(ord("a") + byte % 26) for byte in digest[:12])
    assert Pseudonyms(KEY).of(spellings, "address").to_list() == [expected] * 3
    assert Pseudonyms(b"another").of(spellings, "address")[0] != expected


def test_the_key_is_private_and_outside_the_study(write_upload, decoded, tmp_path):
    mdf.ingest(write_upload(LINE), tmp_path / "study")
    key = tmp_path / "study.key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert json.loads(key.read_text())["key"] not in decoded(tmp_path / "study")
    with pytest.raises(mdf.MdfError, match="outside"):
        mdf.ingest(tmp_path / "uploads", tmp_path / "other", key=tmp_path / "other" / "k")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is not at"),
        ("{", "damaged"),
        (json.dumps({"format_version": 1, "key": "00" * 32}), "is not the key of"),
        (json.dumps({"format_version": 2}), "newer mdf"),
    ],
)
def test_a_missing_or_wrong_key_is_an_error(content, message, write_upload, tmp_path):
    mdf.ingest(write_upload(LINE), tmp_path / "study")
    key = tmp_path / "study.key"
    key.write_text(content) if content else key.unlink()
    with pytest.raises(mdf.MdfError, match=message):
        mdf.ingest(tmp_path / "uploads", tmp_path / "study")
    assert key.exists() == bool(content)
    assert mdf.open(tmp_path / "study").table("battery").collect().height == 1


def test_a_mac_without_its_leading_zeros_is_the_same_address():
    spellings = pl.Series(
        ["a4:0b:05:7c:00:1e", "a4:b:5:7c:0:1e", "A4-B-5-7C-0-1E", "a40b.057c.001e", "2:0:0:0:0:0"]
    )
    *same, placeholder = Pseudonyms(b"k" * 32).of(spellings, "address")
    assert len(set(same)) == 1 and same[0] and placeholder is None
