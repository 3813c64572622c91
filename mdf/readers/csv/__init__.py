"""Reading people's own tables: CSV and other delimited text, Parquet, and frames.

Start with `table.read_table`. It has three steps: `cells` splits the source into cells, `columns` finds the
wanted columns in the header, and `parser` converts their values.
"""
