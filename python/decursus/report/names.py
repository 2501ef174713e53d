"""Names for clusters and subgroups, from what sets each apart. No two get the same."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from decursus._privacy import SMALLEST_SHOWN
from decursus.pathways.compare.contrasts import values_in_words

# Who has an event says more to a reader than when they have it, or how often.
_PLAINNESS = {"presence": 1.0, "duration": 1.0, "order": 0.6, "timing": 0.6, "repeats": 0.5}
_WITH, _WITHOUT = 0.8, 0.9
_SIMILAR, _WORTH_NAMING = 0.8, 0.4
_MOST_PHRASES = 3


@dataclass(frozen=True)
class _Phrase:
    event: str
    text: str
    when: str = field(default="", compare=False)
    """For timing, the same with its median time, which needs nothing to compare with."""
    after: str = ""
    """For order, the event that comes second."""


def group_names(
    groups: list[Any],
    contrasts: Callable[[list[Any]], pd.DataFrame],
    fixed: Mapping[Any, str],
    has: Mapping[Any, str],
) -> dict[Any, list[str]]:
    """Return a few short phrases for each group.

    `contrasts` compares some of the groups with each other. A group in `fixed` has that name alone.
    One that would be named only by what it lacks is also named by the event that it `has`.
    """
    names: dict[Any, list[_Phrase]] = {group: [] for group in groups if group not in fixed}

    def tell_apart(alike: list[Any], named: list[Any]) -> None:
        """Give each of `named` a phrase, and more where that holds for others in `alike` too."""
        rows = list(contrasts(alike).itertuples())
        own = {group: _phrases(rows, group) for group in alike}
        rivals, spare = defaultdict(list), {}
        for group in named:
            new = [phrase for phrase in own[group] if phrase not in names[group]]
            names[group] += new[:1]
            spare[group] = new[1:2]
            if new and len(names[group]) < _MOST_PHRASES:
                rivals[tuple(other for other in alike if new[0] in own[other])].append(group)
        for same, groups in rivals.items():
            if 1 < len(same) < len(alike):
                tell_apart(list(same), groups)
        for group, phrases in spare.items():
            names[group] += phrases * (len(names[group]) < 2)

    if len(groups) > 1:
        tell_apart(groups, list(names))
        # One in the middle is like the average of the rest, but unlike any one of them.
        for group in (group for group, phrases in names.items() if not phrases):
            table = contrasts([group, next(other for other in groups if other != group)])
            middling = _phrases(list(table.itertuples()), group)
            names[group] = [_Phrase(each.event, each.when) for each in middling if each.when][:1]
    for group, phrases in names.items():
        if group in has and phrases and all(x.text == f"without {x.event}" for x in phrases):
            phrases.insert(0, _Phrase(has[group], f"with {has[group]}"))
    found = {group: [fixed[group]] if group in fixed else _words(names[group]) for group in groups}
    repeated = Counter(map(tuple, found.values()))
    return {
        group: words if repeated[tuple(words)] == 1 else [*words, f"variant {group}"]
        for group, words in found.items()
    }


def _words(phrases: list[_Phrase]) -> list[str]:
    """Return the texts, with "with X" and "later X" joined as "with later X".

    An event that is later than in some groups and earlier than in others gets its median time.
    """
    timed = Counter(phrase.when for phrase in phrases if phrase.when)
    texts: list[str] = []
    for each in phrases:
        text = each.when if timed[each.when] > 1 else each.text
        if (bare := f"with {each.event}") in texts and not each.after:
            texts[texts.index(bare)] = f"with {text}"
        elif text not in texts and f"with {text}" not in texts:
            texts.append(text)
    # "X before Y" already says that they have both.
    implied = {
        f"with {event}" for each in phrases if each.after for event in (each.event, each.after)
    }
    return [" ".join(text.split()) for text in texts if text not in implied] or [
        "no marked feature"
    ]


def _phrases(contrasts: list[Any], group: Any) -> list[_Phrase]:
    """Return a phrase for each event that marks a group, the most telling first."""
    rows = sorted((row for row in contrasts if row.cluster == group), key=_score, reverse=True)
    strongest = max((row.strength for row in rows), default=0)
    timed = [row for row in rows if row.kind == "timing" and row.strength >= strongest / 2]
    further = {abs(row.value) > abs(row.rest_value) for row in timed}
    pace = None
    if len({row.event for row in timed}) >= 3 and len(further) == 1:
        pace = _Phrase("", "longer delays" if further.pop() else "shorter delays")
    phrases: dict[str, _Phrase] = {}
    for row in (row for row in rows if _score(row) > _WORTH_NAMING * _score(rows[0])):
        phrase = _Phrase(row.event, _text(row), after=row.other_event)
        if row.kind == "timing":
            when = f"{row.contrast.removeprefix('first ')} at about {values_in_words(row)[0]}"
            phrase = pace or _Phrase(row.event, phrase.text, when)
        phrases.setdefault(row.event, phrase)
    return list(dict.fromkeys(phrases.values()))


def _score(row: Any) -> float:
    # Spells that differ by a few days in years can differ for every patient, and mean nothing.
    short, long = sorted((row.value, row.rest_value))
    if row.kind == "duration" and short >= _SIMILAR * long:
        return 0.0
    # What a group has names it better than what it lacks.
    lacks = row.effect < 0 and row.kind != "timing"
    return float(row.strength * _PLAINNESS[row.kind] * (0.7 if lacks else 1))


def _text(row: Any) -> str:
    more = row.effect > 0
    if row.kind == "timing":
        if row.contrast == f"last {row.event}":
            return f"{row.event} {'until later' if more else 'ending earlier'}"
        return f"{'later' if more else 'earlier'} {row.event}"
    if row.kind == "duration":
        return f"{'longer' if more else 'shorter'} {row.event}"
    if row.kind == "repeats":
        return f"{'repeated' if more else 'fewer repeats of'} {row.event}"
    if row.kind == "order":
        return str(row.contrast)
    # The word must not depend on whether the exceptions are 1 or 4.
    exceptions = row.of - row.patients if more else row.patients
    share = row.value if more else 1 - row.value
    if exceptions < SMALLEST_SHOWN or round(share, 9) >= (_WITH if more else _WITHOUT):
        return f"{'with' if more else 'without'} {row.event}"
    return f"{'more' if more else 'less'} often {row.event}"
