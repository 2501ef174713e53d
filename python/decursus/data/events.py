"""`Events`, and the methods that build a cohort from them."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from decursus._arrays import Bools
from decursus.data.code_matching import Patterns
from decursus.data.cohort import CohortDefinition, build_cohort
from decursus.data.demographics import demographics
from decursus.data.eras import MIN_OVERLAP, lines_of
from decursus.data.follow_up import ByPatient, ended_in_death, ends_early, starts_late
from decursus.data.timelines import Timeline, Timelines

__all__ = ["Events", "Timeline"]


class Events(Timelines):
    """Each patient's events, in order of time and, at one time, in the order of `types`.

    Get them from `read_events`. `events[3]` is one patient's list of (event, time), and
    `events[:10]` and `events[mask]` are Events. No method changes the events that it is called on.

    Parameters
    ----------
    ids : pandas.Index
        The patients.
    offsets : array of int, shape (patients + 1,)
        Patient `p` owns rows `offsets[p]:offsets[p + 1]`, which may be none.
    codes : array of int, shape (rows,)
        Each row's position in `types`.
    times : array of float, shape (rows,)
    types : tuple of str
    time_unit : "days" or None
        None where the times are the user's own numbers.
    origins : array, shape (patients,), optional
        The date or number that each patient's time 0 stands for. None means the number 0.
    follow_up : array of float, shape (patients,), optional
        The time at which each patient's follow-up ends, or NaN.
    observed : Observed, optional
        The stretches of time in which each patient was observed.
    history : History
        What lies behind `reading`, `rules` and `attrition`.
    ends : array of float, shape (rows,), optional
        When each spell ends: NaN for a point event, and infinity while it is still going on.
    values : array of float, shape (rows,), optional
        Each row's measurement, or NaN.
    births, traits : arrays, shape (patients,), optional
        What lies behind `covariates`: dates of birth, and tuples of (name, value).
    outcomes : array of float, shape (patients,), optional
        Where a run follows an event as its outcome, the first time of it from time 0, or NaN.

    Examples
    --------
    >>> events = dc.Events.from_sequences([[("visit", 2), ("surgery", 10)], [("visit", 1)]])
    >>> events[0]
    [('visit', 2.0), ('surgery', 10.0)]
    >>> events[1:]
    <Events: 1 patients, 1 events, 2 types>
    """

    @property
    def covariates(self) -> pd.DataFrame:
        """By id, `age` at time 0 and `sex` from OMOP, or age and the static rows of MEDS."""
        return demographics(self)

    def around(
        self,
        index: "Patterns | ByPatient | None" = None,
        before: float | None = None,
        after: float | None = None,
        **steps: Any,
    ) -> Self:
        """Build a cohort in one call: align on an index, and keep a window around it.

        In a type's name, a final * matches any ending. ICD codes match with or without their dot,
        and may be given as a range, such as "C50-C58".

        Parameters
        ----------
        index : str, list of str, or a date for each id, optional
            The first such event, or the date, becomes time 0. Patients without one in observed
            time are left out.
        before, after : float, optional
            The window runs from `-before` to `after`, both included. Patients with no event in
            it stay.
        **steps
            They run in this order, with the index after `follow_up` and the window after `eras`.

            resolution : "day"
                Cut times to days.
            observed : pandas.DataFrame
                The `start` and `end` of observation periods by id, as from `read_observed`.
                Everybody in it, or among the index dates, is in the study with or without events.
            study_end : date, str or float
                The end of everybody's observation.
            death : str or list of str
                The types that end follow-up. Default: Death, Died and the like; [] for none.
            groups : mapping
                As for `group`.
            hierarchy : pandas.DataFrame or {code: parent}, and level : int
                Rename codes to their ancestors at that level, of which 1 is the top, or without
                one to their parents. `level` alone cuts ATC codes to that level, and ICD codes
                to that many characters.
            where : str or list of str, with covariates : pandas.DataFrame
                Conditions that patients must meet, such as "age>=18" or "sex=F".
            follow_up : a date for each id
                As for `until`.
            washout : float
                The index must follow this much observed time without an index event.
            grouped_only : bool
                Leave out the types that are in no group.
            keep, drop : str or list of str
                As for the methods of those names.
            eras, min_overlap : float
                As for `eras`, whose `gap` is the first. With an index, `before` is 0 by default.
                Unless the end of observation is known, the study ends on the data's last date.
            treatments : str or list of str
                With `eras`, the types that are treatments though no row of theirs has an end.
            complete_only : bool
                Leave out the patients who were observed for only a part of the window.
            first_only : str or list of str
                As for the method.
            collapse_repeats : bool, or collapse_within : float
                As for `collapse_repeats`.
            min_patients : float
                As for `drop_rare`.

        Returns
        -------
        Events
            The cohort. Its `attrition` says what each step left out.

        Examples
        --------
        >>> events = dc.Events.from_sequences([[("visit", 2), ("surgery", 10), ("chemo", 200)]])
        >>> events.around("surgery", before=30, after=90)[0]
        [('visit', -8.0), ('surgery', 0.0)]
        """
        return build_cohort(self, CohortDefinition(index, before, after, **steps))

    def eras(self, gap: float, min_overlap: float = MIN_OVERLAP) -> Self:
        """Turn prescriptions into lines of treatment, which never overlap. Point events stay.

        Parameters
        ----------
        gap : float
            Spells of one type that are at most this far apart are joined.
        min_overlap : float, default 30
            Types that overlap for this long make a combination, such as "A+B". A shorter overlap
            is a switch.

        Returns
        -------
        Events

        Examples
        --------
        >>> fills = [("A", 0, 100), ("A", 120, 200), ("B", 150, 400)]
        >>> dc.Events.from_sequences([fills]).eras(30)[0]
        [('A', 0.0, 150.0), ('A+B', 150.0, 200.0), ('B', 200.0, 400.0)]
        """
        return self.around(eras=gap, min_overlap=min_overlap)

    def lines(self) -> pd.DataFrame:
        """List the lines of treatment that `eras` has made.

        Returns
        -------
        pandas.DataFrame
            The columns `id`, `line` (from 1), `event`, `start`, `end` and `ending`, which is
            add-on, switch, step-down, break, stop, ongoing or death.

        Examples
        --------
        >>> dc.Events.from_sequences([[("A", 0, 200), ("B", 190, 400)]]).eras(30).lines()
           id  line event  start    end  ending
        0   0     1     A    0.0  190.0  switch
        1   0     2     B  190.0  400.0    stop
        """
        return lines_of(self)

    def keep(self, types: Patterns) -> Self:
        """Keep only the events of some types.

        Parameters
        ----------
        types : str or list of str
            A final * matches any ending.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("C50.1", 0), ("visit", 1)]]).keep("C50*")[0]
        [('C50.1', 0.0)]
        """
        return self.around(keep=types)

    def drop(self, types: Patterns) -> Self:
        """Leave out the events of some types.

        Parameters
        ----------
        types : str or list of str
            A final * matches any ending.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("C50.1", 0), ("visit", 1)]]).drop("visit")[0]
        [('C50.1', 0.0)]
        """
        return self.around(drop=types)

    def first_only(self, types: Patterns) -> Self:
        """Keep only each patient's first event of each of some types.

        Parameters
        ----------
        types : str or list of str
            A final * matches any ending.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("chemo", 0), ("chemo", 21)]]).first_only("chemo")[0]
        [('chemo', 0.0)]
        """
        return self.around(first_only=types)

    def until(self, follow_up: "ByPatient | pd.DataFrame") -> Self:
        """Record each patient's end of follow-up, and leave out the events after it.

        Parameters
        ----------
        follow_up : pandas.Series, mapping or pandas.DataFrame
            A date, or a number, for each id, as from `read_dates`. Or a frame by id with that
            `end`, and a column `died` that marks the ends that are deaths.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("a", 0), ("b", 50)]]).until({0: 30})[0]
        [('a', 0.0)]
        """
        return self.around(follow_up=follow_up)

    def collapse_repeats(self, within: float | None = None) -> Self:
        """Keep the first event of each run of one type.

        Parameters
        ----------
        within : float, optional
            With this, a run is a chain of events each at most that long after the one before,
            whatever lies between them. 0 removes exact duplicates only.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("a", 0), ("a", 1), ("b", 2)]]).collapse_repeats()[0]
        [('a', 0.0), ('b', 2.0)]
        """
        return self.around(collapse_repeats=True, collapse_within=within)

    def group(self, groups: Mapping[Any, Any]) -> Self:
        """Rename types. Those in no group stay as they are.

        Parameters
        ----------
        groups : mapping
            {code: group} or {group: [codes]}. A code's own entry comes first, then that of its
            longest prefix.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("C50.1", 0)]]).group({"C50*": "breast cancer"})[0]
        [('breast cancer', 0.0)]
        """
        return self.around(groups=groups)

    def drop_rare(self, min_patients: float) -> Self:
        """Leave out the types that few patients have.

        Parameters
        ----------
        min_patients : float
            The least number of patients or, below 1, their least share.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("a", 0), ("b", 1)], [("a", 0)]]).drop_rare(2).types
        ('a',)
        """
        return self.around(min_patients=min_patients)

    @property
    def incomplete(self) -> Bools:
        """Who is known to have been observed for only a part of the window."""
        return ends_early(self) | starts_late(self)

    @property
    def died(self) -> Bools:
        """Whose follow-up ended with their death. Any cohort step works this out."""
        return ended_in_death(self)
