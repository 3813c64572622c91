"""A study on disk: a folder of typed Parquet tables and a manifest."""
