"""`mdf download`: where the public data sets are, their terms and citations, and fetching them.

Nothing else in mdf downloads anything.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mdf._utils.arguments import checks_types, spelt
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike, checksum
from mdf._utils.names import counted
from mdf._utils.platforms import command_line
from mdf._utils.progress import track

_MDF = "https://media.githubusercontent.com/media/contextkit/MyDigitalFootprint/"
_MDF += "4ae035998d86fcfa0280ac6ae8cdef1ccd588a37"
_SOCIOPATTERNS = "https://raw.githubusercontent.com/SocioPatterns/sociopatterns.github.io/"
_SOCIOPATTERNS += "2056f9797d6f48b74c8c57d2738f5712125c135a/assets/data"


@dataclass(frozen=True)
class DataSet:
    """A public data set. If it lists `files`, with their SHA-256, `address` is the folder that holds them.

    Otherwise mdf cannot fetch it, and `address` tells the user where to look.
    """

    address: str
    citation: str
    use: str  # the mdf command that reads it, with {} for the folder
    terms: str = "those that its authors state"
    files: dict[str, str] = field(default_factory=dict)


def _mdf_data_set(file: str, checksum: str, use: str) -> DataSet:
    citation = "Campana and Delmastro, MyDigitalFootprint, Pervasive and Mobile Computing, 2021"
    return DataSet(_MDF, citation, use, "see github.com/contextkit/MyDigitalFootprint", {file: checksum})


def _fetched_by_hand(name: str, where: str, citation: str) -> dict[str, DataSet]:
    """A data set that the user has to fetch, and whose format has the same name."""
    return {name: DataSet(where, citation, f"mdf ingest {{}} --format {name} --study study")}


_READ_CONTACTS = "mdf ingest {} --format sociopatterns --study study --timezone Europe/Paris"
DATA_SETS = {
    "mdf": _mdf_data_set(
        "MDF.tar.gz",
        "e9bd0719039b6c76ab462786ce8ad34190f070d4503cd7b788f38565ae7476fc",
        "mdf ingest {}/MDF.tar.gz --format mdf --study study --timezone Europe/Rome",
    ),
    "mdf-context": _mdf_data_set(
        "context-recognition.tar.gz",
        "9f3084d499ac51a4a84d978bdf49840a666053f7704d3e3a951d45e7dc514db5",
        "unpack it in {}, then: mdf ingest FILE --format mdf-context --study study",
    ),
    "mdf-cars": _mdf_data_set(
        "cars.tar.gz",
        "1ad9d1b7d66e6d907dc383cd78146b2a37dca7c6e186b6f346bd503d14a848c5",
        "unpack it in {}, then: mdf import app_samples FILE --study study --column OURS=THEIRS",
    ),
    "mdf-links": _mdf_data_set(
        "link-prediction.tar.gz",
        "a7351678925557cfeaf3b68bd3b69a88513a5fd802af26af7a115e05856cde49",
        "unpack it in {}, then: mdf import edges FILE --study study --column OURS=THEIRS",
    ),
    "sociopatterns-highschool": DataSet(
        _SOCIOPATTERNS,
        "Mastrandrea, Fournet and Barrat, PLoS ONE, 2015; www.sociopatterns.org",
        _READ_CONTACTS,
        "CC BY-NC-SA",
        {
            f"HighSchool2013_{name}": checksum
            for name, checksum in [
                ("proximity_net.csv.gz", "ecf4a90312c8d72057f72e936c366b470e63876da7db846300044795f045e2ea"),
                ("metadata.txt", "b960986186214d2dede8496a6d5c270805d150b88a0b76419815f1b5ccca4dd8"),
                (
                    "facebook_known_pairs.csv.gz",
                    "9365d8d3d744d304454ea5e6740c3f6b9625a04a75ce10c31ba83b796611cd9d",
                ),
                (
                    "friendship_network.csv.gz",
                    "22b2c9d09bfca93a18962698918ad58dce683952dc4fce4c69a9fc03d3c11713",
                ),
            ]
        },
    ),
    "sociopatterns-workplace": DataSet(
        _SOCIOPATTERNS,
        "Génois et al., Network Science, 2015; www.sociopatterns.org",
        "mdf ingest {} --format sociopatterns --study study",
        "CC0",
        {
            "workplace_InVS_tij.dat.zip": "bf818f7e819864e134c90ed82f2cda6ca9d9548d43fe4d05002ac068c91258c0",
            "workplace_InVS_metadata.txt": "4a62b35fa54376b29425731e1a13e73138f09e3c8ff6b04823103e20a99af8f0",
        },
    ),
    **_fetched_by_hand(
        "copenhagen", "doi.org/10.6084/m9.figshare.7267433", "Sapiezynski et al., Scientific Data, 2019"
    ),
    **_fetched_by_hand("dgb", "zenodo.org/records/7213796", "Poursafaei et al., NeurIPS, 2022"),
    **_fetched_by_hand(
        "extrasensory", "extrasensory.ucsd.edu", "Vaizman et al., IEEE Pervasive Computing, 2017"
    ),
    **_fetched_by_hand("frappe", "baltrunas.info/context-aware", "Baltrunas et al., arXiv:1505.03014, 2015"),
    **_fetched_by_hand(
        "geolife", "Microsoft Research, as GeoLife GPS Trajectories", "Zheng et al., WWW, 2009"
    ),
    **_fetched_by_hand("lsapp", "github.com/aliannejadi/LSApp", "Aliannejadi et al., ACM TOIS, 2021"),
    **_fetched_by_hand("tsinghua", "fi.ee.tsinghua.edu.cn/appusage", "Yu et al., IMWUT, 2018"),
    "studentlife": DataSet(
        "studentlife.cs.dartmouth.edu", "Wang et al., UbiComp, 2014", "mdf import TABLE FILE"
    ),
    "ubiqlog": DataSet(
        "the UCI Machine Learning Repository", "Rawassizadeh et al., 2013", "mdf import TABLE FILE"
    ),
}


@dataclass(frozen=True)
class Download:
    """A data set on disk. Printing it gives its terms, its citation and the command that reads it.

    Attributes:
        folder: Where the files are.
        files: The files, each with the published checksum.
        data_set: Its `address`, `terms` and `citation`.
    """

    folder: Path
    files: list[Path]
    data_set: DataSet

    def __str__(self) -> str:
        lines = [
            f"Verified {counted(len(self.files), 'file')} in {self.folder}.",
            f"Terms: {self.data_set.terms}.",
        ]
        command = self.data_set.use.format(command_line(self.folder))
        return "\n".join([*lines, f"Cite: {self.data_set.citation}.", f"Next: {command}"])


@checks_types
def download(name: str, folder: PathLike | None = None, *, mirror: str | None = None) -> Download:
    """Fetch a public data set, and verify its checksums. Files that are already there are not fetched again.

    Args:
        name: The data set, such as `mdf` or `sociopatterns-workplace`. `mdf download --help` lists them.
        folder: Where to put its files. Default: the user's cache folder.
        mirror: The address of another folder with the same files, in place of the publisher's.

    Returns:
        The folder and files, with the data set's terms and citation.

    Raises:
        MdfError: If a file cannot be fetched or has changed, or if the data set has to be fetched by hand.

    Example:
        >>> mdf.download("sociopatterns-workplace", "data").data_set.terms  # doctest: +SKIP
        'CC0'
        >>> mdf.download("geolife")  # this one has to be fetched by hand
        Traceback (most recent call last):
        mdf._utils.errors.MdfError: mdf cannot fetch geolife. Get it from Microsoft Research, ...
    """
    if (data_set := DATA_SETS.get(name := name.lower())) is None:
        raise unknown("data set", name, DATA_SETS)
    if not data_set.files:
        raise MdfError(
            f"mdf cannot fetch {name}. Get it from {data_set.address}, under its own terms, "
            f"and cite {data_set.citation}. Then: {data_set.use.format('FOLDER')}"
        )
    import pooch

    target = Path(folder or pooch.os_cache("mdf") / name)
    for file, published in track(data_set.files.items(), f"Downloading {name}"):
        url = f"{(mirror or data_set.address).rstrip('/')}/{file}"
        if (target / file).exists() and checksum(target / file) != published:
            raise MdfError(f"{target / file} exists, and is not the published file. Move it away.")
        try:
            with _quiet(pooch.get_logger()):
                pooch.retrieve(url, published, file, target, downloader=pooch.HTTPDownloader(timeout=60))
        except OSError as error:
            raise MdfError(
                f"{url} could not be fetched into {target}: {error}. "
                f"Try again, or give {spelt('--mirror', 'mirror=')}."
            ) from error
        except ValueError as error:
            raise MdfError(
                f"{url} does not have the published checksum, and was not kept. Try again."
            ) from error
    return Download(target, [target / file for file in data_set.files], data_set)


@contextmanager
def _quiet(logger: logging.Logger) -> Iterator[None]:
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
