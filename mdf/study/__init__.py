"""The study: a folder of Parquet tables, and the code that reads and changes it."""

# Where the derived tables are declared, as "module:name". The root of mdf fills this in, because later
# stages compute some of them and this package does not know those stages.
DERIVATIONS_DECLARED_IN = ""
