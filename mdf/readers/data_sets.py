"""Public data sets: where each is, its terms and citation, and the command that reads it."""

from dataclasses import dataclass, field

_MDF = "https://media.githubusercontent.com/media/contextkit/MyDigitalFootprint/"
_MDF += "4ae035998d86fcfa0280ac6ae8cdef1ccd588a37"
_SOCIOPATTERNS = "https://raw.githubusercontent.com/SocioPatterns/sociopatterns.github.io/"
_SOCIOPATTERNS += "2056f9797d6f48b74c8c57d2738f5712125c135a/assets/data"


@dataclass(frozen=True)
class DataSet:
    """With `files` (name -> SHA-256), `address` is their folder; without, it says where to look."""

    address: str
    citation: str
    use: str  # the mdf command that reads it, with {} for the folder
    terms: str = "those that its authors state"
    files: dict[str, str] = field(default_factory=dict)


def _of_mdf(file: str, checksum: str, use: str) -> DataSet:
    citation = "Campana and Delmastro, MyDigitalFootprint, Pervasive and Mobile Computing, 2021"
    return DataSet(_MDF, citation, use, "see github.com/contextkit/MyDigitalFootprint", {file: checksum})


def _elsewhere(name: str, where: str, citation: str) -> dict[str, DataSet]:
    return {name: DataSet(where, citation, f"mdf ingest {{}} --format {name} --study study")}


_READ_CONTACTS = "mdf ingest {} --format sociopatterns --study study --timezone Europe/Paris"
DATA_SETS = {
    "mdf": _of_mdf(
        "MDF.tar.gz",
        "e9bd0719039b6c76ab462786ce8ad34190f070d4503cd7b788f38565ae7476fc",
        "mdf ingest {}/MDF.tar.gz --format mdf --study study --timezone Europe/Rome",
    ),
    "mdf-context": _of_mdf(
        "context-recognition.tar.gz",
        "9f3084d499ac51a4a84d978bdf49840a666053f7704d3e3a951d45e7dc514db5",
        "unpack it in {}, then: mdf ingest FILE --format mdf-context --study study",
    ),
    "mdf-cars": _of_mdf(
        "cars.tar.gz",
        "1ad9d1b7d66e6d907dc383cd78146b2a37dca7c6e186b6f346bd503d14a848c5",
        "unpack it in {}, then: mdf import app_samples FILE --study study --column OURS=THEIRS",
    ),
    "mdf-links": _of_mdf(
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
    **_elsewhere(
        "copenhagen", "doi.org/10.6084/m9.figshare.7267433", "Sapiezynski et al., Scientific Data, 2019"
    ),
    **_elsewhere("extrasensory", "extrasensory.ucsd.edu", "Vaizman et al., IEEE Pervasive Computing, 2017"),
    **_elsewhere("frappe", "baltrunas.info/context-aware", "Baltrunas et al., arXiv:1505.03014, 2015"),
    **_elsewhere("geolife", "Microsoft Research, as GeoLife GPS Trajectories", "Zheng et al., WWW, 2009"),
    **_elsewhere("lsapp", "github.com/aliannejadi/LSApp", "Aliannejadi et al., ACM TOIS, 2021"),
    **_elsewhere("tsinghua", "fi.ee.tsinghua.edu.cn/appusage", "Yu et al., IMWUT, 2018"),
    "studentlife": DataSet(
        "studentlife.cs.dartmouth.edu", "Wang et al., UbiComp, 2014", "mdf import TABLE FILE"
    ),
    "ubiqlog": DataSet(
        "the UCI Machine Learning Repository", "Rawassizadeh et al., 2013", "mdf import TABLE FILE"
    ),
}
