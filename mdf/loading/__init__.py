"""Getting data into a study: validated, pseudonymised and accounted for, whatever the source.

The commands are `ingest`, `import_table`, `listing` and `removal`. Each one that changes a study opens a
`loader.Loader`, gives it batches from `files`, `uploads` or `importing`, and ends with `reconcile`.
"""
