"""One module per source format. Readers parse; `mdf.loading` validates, pseudonymises and stores."""

# Format name -> its `Reader`, imported on use. ContextKit's uploads have a loader of their own.
READERS = {
    "mdf-context": "mdf.readers.mdf_context:read",
}
FORMATS = ("contextkit", *READERS)
