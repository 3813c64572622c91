"""Turning files into typed rows. Validating, pseudonymising and storing them is left to `mdf.loading`.

`csv` reads people's own tables, `formats` has a reader for each known source, and `data_sets` downloads
public data.
"""
