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
# In these formats a folder names the participant, so a file is known by this many parts of its path.
NAMING_PARTS = {"mdf": 2, "geolife": 3}
# These count time from a nominal midnight, and give UTC to their people if the study has no zone.
RELATIVE_TIMES = ("sociopatterns", "copenhagen")
# The same lines of these gave other rows when the study format was 1.
READ_OTHERWISE_NOW = ("aware", "lsapp")
FORMATS = ("contextkit", *READERS)
