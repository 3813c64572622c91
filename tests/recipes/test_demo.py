"""The example in `mdf.demo`'s docstring runs the demo itself."""


def test_the_demo_leaves_other_folders_alone(cli, tmp_path):
    (tmp_path / "study").mkdir()
    assert "not empty" in cli("demo", tmp_path).err
    assert (tmp_path / "study").exists()
