"""`mdf serve MODEL`, or `python -m apps.predictor MODEL` in a checkout."""

import gc
import sys
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mdf
from mdf import MdfError
from mdf.support import checksum, run_command

from ..serving import LOOPBACK, Host, Port, require_serve_extra, secret, serve
from .credentials import Credentials

PATIENCE = 120  # seconds for a running server to forget someone


def main(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that `mdf train` wrote.")],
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
    if not issue and forget is None:
        require_serve_extra()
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
    from mdf.places import RollingPlaces

    from .agents import Agents
    from .following import FollowedStudy
    from .server import create_app
    from .store import FILE, AgentStore

    model = mdf.load_model(path)
    calls = mdf.tasks.task_named(model.task).live_calls
    if not calls:
        served = [name for name in mdf.tasks.TASKS if mdf.tasks.task_named(name).live_calls]
        raise MdfError(
            f"{path} is a {model.task} model. The server takes those of {', '.join(sorted(served))}."
        )

    predictor: Any = model.predictor
    has_agent = "decide" in calls
    if has_agent and other_study:
        predictor = predictor.without_places()

    def fit_places(opened: mdf.Study) -> RollingPlaces | None:
        if has_agent:  # a model of format 1 may have brought this study's places with it
            return predictor.places_in(opened)
        return RollingPlaces(opened) if predictor.reads_places else None

    followed = FollowedStudy(study, fit_places) if study else None
    credentials, agents = Credentials(state, token), None
    if has_agent:
        store = AgentStore(state)
        store.bind(checksum(path))
        agents = Agents(predictor, store, followed)
    elif (state / FILE).exists():
        raise MdfError(f"{state} holds the agents of another model. Name another --state.")

    notes = list(model.notes)
    if not study:
        notes.append("With no --study, whoever withdraws is served until you run --forget for them.")
        if predictor.reads_places and (other_study or not model.notes):
            notes.append("The model holds nobody's home. Give --study, or a position will say nothing.")
    sys.stderr.writelines(f"{note}\n" for note in notes)
    knows_people = _knows_people(predictor, followed.study if followed else None, other_study)
    return create_app(model, credentials, agents, knows_people, followed)


def _knows_people(predictor: Any, study: mdf.Study | None, other_study: bool) -> bool:
    """Whether a caller's code may be given to the predictor, to call up that person's habits or home."""
    if study and predictor.study_key:  # it knows people by the codes of the study that trained it
        return not other_study and predictor.study_key == study.key_id
    if study and predictor.reads_places:  # the homes are those of this study, whichever trained it
        return True
    return not other_study


def _refuse_withdrawn(participants: list[str], study: Path) -> None:
    from .following import FollowedStudy

    if withdrawn := list(filter(FollowedStudy(study).has_withdrawn, participants)):
        raise MdfError(f"{', '.join(withdrawn)} withdrew from {study}, and can have no credential.")


def _forget(participant: str, state: Path, credentials: Credentials) -> None:
    """Erase their state or, if a server holds it, wait until that has."""
    import sqlite3
    from contextlib import closing

    from .store import FILE, AgentStore, InUseError

    credentials.revoke(participant)
    deadline = time.monotonic() + PATIENCE
    while participant in credentials.leaving():
        try:
            if (state / FILE).exists():
                with closing(AgentStore(state)) as store:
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
