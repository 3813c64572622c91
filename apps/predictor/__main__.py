"""`python -m apps.predictor MODEL`."""

import gc
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mdf
from mdf import MdfError
from mdf._utils.extras import require
from mdf._utils.files import checksum
from mdf.support import run_command

from ..serving import LOOPBACK, Host, Port, secret, serve
from .credentials import Credentials

TASKS = ("apps", "context", "pcars")
PATIENCE = 120  # seconds for a running server to forget someone


def main(
    model: Annotated[Path, Argument(metavar="MODEL", help="From `mdf train apps`, `context` or `pcars`.")],
    port: Port = 8001,
    host: Host = LOOPBACK,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="For agents and credentials. Default: MODEL.state")
    ] = None,
    study: Annotated[
        Path | None,
        Option(metavar="DIR", help="Take homes and places from it, and forget whoever withdraws."),
    ] = None,
    issue: Annotated[
        list[str] | None, Option(metavar="CODE", help="Print a participant's credential. Repeatable.")
    ] = None,
    forget: Annotated[
        str | None, Option(metavar="CODE", help="Revoke a participant's credential, and erase their state.")
    ] = None,
    other_study: Annotated[
        bool, Option("--other-study", help="The codes are not those of the study that trained the model.")
    ] = False,
) -> None:
    """Serve a trained model to participants' phones."""
    token = secret()
    if not model.is_file():
        raise MdfError(f"{model} does not exist, or is a folder. Name a file that `mdf train` wrote.")
    if issue and forget is not None:
        raise MdfError("Give either --issue or --forget.")
    state = state or model.with_name(f"{model.name}.state")
    if issue:
        if study:
            _refuse_withdrawn(issue, study)
        print(*map(Credentials(state, token).issue, issue), sep="\n")
    elif forget is not None:
        _forget(forget, state, Credentials(state, token))
        print(f"Forgot {forget}. If {model} learnt from them, train it again without them.")
    else:
        app = _app(model, state, token, study, other_study)
        gc.freeze()  # so that no request waits for a sweep over the libraries and the restored agents
        gc.set_threshold(20_000)  # and requests make few cycles, so sweeps can be rare
        serve(app, host, port)


def _app(path: Path, state: Path, token: str, study: Path | None, other_study: bool) -> Any:
    require("fastapi", "serve")
    from mdf.places.rolling import RollingPlaces
    from mdf.tasks.app_studies import key_of
    from mdf.tasks.context.inputs import PLACE

    from .agents import Agents
    from .following import FollowedStudy
    from .server import create_app
    from .store import FILE, Store

    model, agents = mdf.load_model(path), None
    if model.task not in TASKS:
        raise MdfError(f"{path} is a {model.task} model. The server takes those of {', '.join(TASKS)}.")
    predictor: Any = model.predictor
    if model.task == "apps":
        if other_study:
            predictor = replace(predictor, senses=predictor.senses.without_coordinates())
        takes_places, fit = bool(predictor.senses.places), predictor.places_in
    else:
        takes_places = model.task == "context" and PLACE in predictor.inputs.sensors
        fit = RollingPlaces if takes_places else lambda _: None
    followed = FollowedStudy(study, fit) if study else None
    knows_people = not other_study
    if followed and model.task == "pcars":  # whose habits go by the codes of its own study
        knows_people &= key_of(followed.study) == predictor.study_key
    elif followed and takes_places:
        knows_people = True

    credentials = Credentials(state, token)
    if model.task == "apps":
        store = Store(state)
        store.bind(checksum(path))
        agents = Agents(predictor, store, followed)
    elif (state / FILE).exists():
        raise MdfError(f"{state} holds the agents of another model. Name another --state.")
    notes = list(model.notes)
    if not study:
        notes.append("With no --study, whoever withdraws is served until you run --forget for them.")
        if takes_places and (other_study or not model.notes):
            notes.append("The model holds nobody's home. Give --study, or a position will say nothing.")
    sys.stderr.writelines(f"{note}\n" for note in notes)
    return create_app(model, credentials, agents, knows_people, followed)


def _refuse_withdrawn(participants: list[str], study: Path) -> None:
    from .following import FollowedStudy

    if withdrawn := list(filter(FollowedStudy(study).has_withdrawn, participants)):
        raise MdfError(f"{', '.join(withdrawn)} withdrew from {study}, and can have no credential.")


def _forget(participant: str, state: Path, credentials: Credentials) -> None:
    """Erase their state or, if a server holds it, wait until that has."""
    import sqlite3
    from contextlib import closing

    from .store import FILE, InUseError, Store

    credentials.revoke(participant)
    deadline = time.monotonic() + PATIENCE
    while participant in credentials.leaving():
        try:
            if (state / FILE).exists():
                with closing(Store(state)) as store:
                    store.erase(participant)
            credentials.left(participant)
        except (InUseError, sqlite3.Error) as error:
            if time.monotonic() > deadline or isinstance(error, sqlite3.Error):
                raise MdfError(
                    f"{participant}'s credential is revoked, but their state is not erased yet. "
                    "See that the disk has room and the server is well, and run this again."
                ) from error
            time.sleep(0.1)


if __name__ == "__main__":
    run_command(main)
