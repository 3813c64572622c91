"""`mdf download`: public data sets, verified and cached. Nothing else in mdf uses the network."""

from dataclasses import dataclass
from pathlib import Path

from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike, checksum
from mdf._utils.names import counted
from mdf._utils.platforms import command_line
from mdf._utils.progress import track
from mdf.readers.data_sets import DATA_SETS, DataSet


@dataclass(frozen=True)
class Download:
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


def download(name: str, folder: PathLike | None = None, *, mirror: str | None = None) -> Download:
    """Fetch a data set into `folder` (default: the user's cache), from its home or from the address `mirror`.

    A file that is already there, with the right checksum, is not fetched again.
    """
    if (data_set := DATA_SETS.get(name := name.lower())) is None:
        raise unknown("data set", name, DATA_SETS)
    if not data_set.files:
        raise MdfError(
            f"mdf cannot fetch {name}. Get it from {data_set.address}, under its own terms, "
            f"and cite {data_set.citation}. Then: {data_set.use.format('FOLDER')}"
        )
    import pooch

    pooch.get_logger().setLevel("WARNING")
    target = Path(folder or pooch.os_cache("mdf") / name)
    for file, published in track(data_set.files.items(), f"Downloading {name}"):
        url = f"{(mirror or data_set.address).rstrip('/')}/{file}"
        if (target / file).exists() and checksum(target / file) != published:
            raise MdfError(f"{target / file} exists, and is not the published file. Move it away.")
        try:
            pooch.retrieve(url, published, file, target, downloader=pooch.HTTPDownloader(timeout=60))
        except OSError as error:
            raise MdfError(
                f"{url} could not be fetched into {target}: {error}. Try again, or give --mirror."
            ) from error
        except ValueError as error:
            raise MdfError(
                f"{url} does not have the published checksum, and was not kept. Try again."
            ) from error
    return Download(target, [target / file for file in data_set.files], data_set)
