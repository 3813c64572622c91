import numpy as np
import polars as pl

from mdf.simulator.contextkit.lines import join, spell


def test_doubles_turn_scientific_below_a_thousandth_and_from_ten_million():
    expected = ["0.0", "0.001", "1.0E-4", "-2.5E-7", "9999999.0", "1.0E7", "1.23456789E8", "NaN"]
    assert spell(np.array([float(text) for text in expected])).to_list() == expected


def test_a_float_prints_short_until_it_is_widened():
    floats = np.array([0.1, 1e-4], np.float32)
    assert spell(floats).to_list() == ["0.1", "1.0E-4"]
    assert spell(floats.astype(float)).to_list() == ["0.10000000149011612", "9.999999747378752E-5"]


def test_booleans_missing_strings_and_constants_join():
    joined = join(",", np.array([True, False]), pl.Series(["a", None]), "", np.array([1, -1]))
    assert joined.to_list() == ["true,a,,1", "false,null,,-1"]
