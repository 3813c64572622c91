"""What a silence means to a model: the rules of `silence`, judged from earlier rows alone."""

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS
from mdf.study.logs import silence, styles
from mdf.study.logs.hindsight import SAMPLED, Logs, style_in
from mdf.study.logs.reading import distinct, merged, phones
from mdf.study.logs.styles import BURSTS, CHANGE, LONGEST_PERIOD, MOVEMENT, RECENT, STATES, TIMER
from mdf.study.steps import SIGNS_OF_LIFE
from mdf.study.timeline import LANE, Integers, Spans

MEMORY = 2 * RECENT  # nothing that came longer before a row bears on how long it holds
PAUSE_SLACK = 1.25  # the next burst may come this many times later than the last did
TICK = 5 * MINUTE_MS  # a timer's row shows that it worked for this long


class CausalLogs(Logs):
    """Logs in which each row is judged as it could have been when it was the latest."""

    def holds_for(self, table: str, at: Integers) -> Integers:
        """For how long the rows at these positions outlast a silence; 0 for those of a timer."""
        rows = self.once(CausalLogs._judged, table)
        last = np.searchsorted(rows["at"].to_numpy(), at, "right") - 1
        return np.append(rows["holds_for"].to_numpy(), 0)[last]

    def _off(self) -> Spans:
        """When a phone had been off for an `OUTAGE`, as far as could be told then."""
        timers, signs = [], []
        for table in filter(self.source.has, SIGNS_OF_LIFE):
            if table not in SAMPLED:
                signs.append(self.times(table))
                continue
            rows = self.once(CausalLogs._judged, table)
            at, is_timed = rows["at"].to_numpy(), rows["is_timed"].to_numpy()
            timers.append(Spans.of(at[is_timed], at[is_timed] + TICK))
            signs.append(at[~is_timed])
        stops = silence.run_down(self.read("battery", STATES["battery"]))
        off = silence.phone_off(timers, signs, stops, hindsight=False)
        return Spans(off.start + silence.OUTAGE, off.end).where(off.end - off.start >= silence.OUTAGE)

    def _judged(self, table: str) -> pl.DataFrame:
        """Sorted `at`, how long each row `holds_for`, and whether it `is_timed`."""
        declared = self.declared(table)
        is_timer = all(set(declared.get(person, {}).values()) == {TIMER} for person in self.participants)
        columns = () if is_timer else STATES.get(table, ())
        found = []
        for own in phones(distinct(self.ranked(table, columns), [], columns)):
            at, named = own["at"].to_numpy(), np.full(len(self.participants), "", dtype="U8")
            for who, phone in self.phones_in(own).items():
                named[who] = style_in(declared, *phone)
            lane = at // LANE
            is_open, in_bursts = (named == "")[lane], (named == BURSTS)[lane]
            holds, longest = np.isin(named, (CHANGE, MOVEMENT))[lane], np.zeros_like(at)
            if is_open.any():
                holds |= is_open & styles.holds_so_far(self.source.schema(table), own)
            if (is_open | in_bursts).any():
                pause, is_regular = _last_pause(at)
                longest = (PAUSE_SLACK * pause * (in_bursts | (is_open & is_regular))).astype(np.int64)
            if holds.any():
                limit = silence.LONGEST_REST if table == "audio" else silence.longest_hold(table, own)
                longest = np.where(holds, limit, longest)
            is_third = (
                at - np.r_[-LANE, -LANE, at][:-2] <= 2 * LONGEST_PERIOD
            )  # it takes three to show a beat
            found.append(pl.DataFrame({"at": at, "holds_for": longest, "is_timed": is_third & ~holds}))
        rows = merged(found) if len(found) > 1 else found[0]
        return rows if np.diff(rows["at"].to_numpy()).all() else rows.sort("at", "holds_for")


def _last_pause(at: Integers) -> tuple[Integers, styles.Mask]:
    """The pause before each row's burst, or 0, and whether the one before that was as long."""
    gap = np.diff(at, prepend=-LANE)
    step = np.r_[LANE, gap][:-1]
    starts = np.flatnonzero((gap > styles.PAUSE_STEPS * step) & (gap >= MINUTE_MS) & (gap <= LONGEST_PERIOD))
    start, length = np.r_[-LANE, at[starts]], np.r_[0, gap[starts]]
    is_regular = (np.abs(np.diff(length, prepend=0)) <= length / 4) & (
        np.diff(start, prepend=-2 * LANE) <= 2 * LONGEST_PERIOD
    )
    last = np.searchsorted(start, at, "right") - 1
    return length[last] * (at - start[last] <= LONGEST_PERIOD), is_regular[last]
SoFar = CausalLogs  # SHIM
