from types import SimpleNamespace

import pytest

import mdf


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A researcher's folder: commands on `study`, with files that are written from text."""
    monkeypatch.setenv("MDF_KEY", str(tmp_path / "shared.key"))
    study = tmp_path / "study"

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    def ingest(roster=None, sources=tmp_path / "uploads", **options):
        file = roster and write("roster.csv", "device,participant,start,end,number,account\n" + roster)
        options = options if study.exists() else {"timezone": "Europe/Rome", **options}
        return mdf.ingest(sources, study, roster=file, **options)

    def load(table, text, name=None, **options):
        return mdf.import_table(table, write(name or f"{table}.csv", text), study, **options)

    def rows(table, *columns):
        return mdf.open(study).table(table).select(columns).collect().rows()

    def stored_bytes():
        return {path: path.read_bytes() for path in study.rglob("*") if path.is_file()}

    return SimpleNamespace(study=study, write=write, ingest=ingest, load=load, rows=rows, bytes=stored_bytes)
