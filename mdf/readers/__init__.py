"""One module per source format. Readers parse; `mdf.loading` validates, pseudonymises and stores."""

# Format name -> its `Reader`, imported on use. ContextKit's uploads have a loader of their own.
READERS = {
    "mdf": "mdf.readers.mdf_archive:read",
    "mdf-context": "mdf.readers.mdf_context:read",
    "aware": "mdf.readers.aware:read",
    "sociopatterns": "mdf.readers.sociopatterns:read",
    "copenhagen": "mdf.readers.copenhagen:read",
    "extrasensory": "mdf.readers.extrasensory:read",
    "frappe": "mdf.readers.frappe:read",
    "geolife": "mdf.readers.geolife:read",
    "lsapp": "mdf.readers.lsapp:read",
    "tsinghua": "mdf.readers.tsinghua:read",
}
FORMATS = ("contextkit", *READERS)
