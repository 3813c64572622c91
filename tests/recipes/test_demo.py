import mdf


def test_the_demo_runs_every_step(cli, tmp_path):
    result = cli("demo", tmp_path / "demo")
    assert result.code == 0 and "mrr" in result.out
    assert all(f"{task}, protocol" in result.out for task in ("links", "context", "pcars", "apps"))
    assert "deepapp" in (tmp_path / "demo" / "report.html").read_text()
    assert len(mdf.open(tmp_path / "demo" / "study").participants) == 8


def test_the_demo_leaves_other_folders_alone(cli, tmp_path):
    (tmp_path / "study").mkdir()
    assert "not empty" in cli("demo", tmp_path).err
    assert (tmp_path / "study").exists()
