"""How a study lies on disk: its manifest, its Parquet files, and the journal that guards changes."""
