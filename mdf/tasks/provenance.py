"""Recording a model in the study that it learnt from, so that a withdrawal can name it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mdf._utils.errors import MdfError
from mdf.study.reader import StudyReader
from mdf.study.storage.journal import NotWritableError
from mdf.study.study import Study
from mdf.study.writing.transaction import writing

ATTEMPTS = 3  # each waits its turn for the study's lock


@dataclass(frozen=True)
class Provenance:
    """A study's folder, and its participants when training began."""

    study: Path
    participants: list[str]

    def record(self, model: Path, say: Callable[[str], None]) -> None:
        """Note the file `model` in the study, or `say` why not. Refuses one that a withdrawal has missed."""
        withdrawn: list[str] = []
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                if (study := Study(self.study)).is_release:  # from which nobody can be withdrawn
                    return
                withdrawn = self._withdrawn(study)
                with writing(self.study) as writer:
                    if not (withdrawn := self._withdrawn(writer)):
                        writer.record_model(model, self.participants)
                break
            except (MdfError, OSError) as error:
                is_busy = isinstance(error, NotWritableError) and not isinstance(error, PermissionError)
                if withdrawn:
                    break
                if not (is_busy and attempts_left):
                    say(
                        f"{model} is not recorded in its study, so a withdrawal will not name it: note for "
                        f"yourself that it learnt from everyone there. The cause: {error}"
                    )
                    return
        if withdrawn:
            raise MdfError(
                f"{', '.join(withdrawn)} withdrew since training began, so {model} was not written. "
                "Train it again."
            )

    def _withdrawn(self, study: StudyReader) -> list[str]:
        return [code for code in self.participants if study.has_withdrawn(code)]
