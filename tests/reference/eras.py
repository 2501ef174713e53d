"""Lines of treatment, day by day. A spell is (drug, first day, the day after the last)."""

from itertools import groupby, pairwise


def eras(spells, gap):
    """Return each era as its drug and its set of days."""
    found = []
    for drug in {drug for drug, _, _ in spells}:
        days = {day for d, a, b in spells if d == drug for day in range(a, max(b, a + 1))}
        for before, after in pairwise(sorted(days)):
            if after - before - 1 <= gap:
                days.update(range(before, after))
        for _, run in groupby(enumerate(sorted(days)), lambda each: each[1] - each[0]):
            found.append((drug, {day for _, day in run}))
    return found


def absorb_remainders(taken, min_overlap, step):
    """Give a brief part of a combination the drugs of the day before it, or of the day after."""
    calendar = range(min(taken, default=0), max(taken, default=0) + 1)[::step]
    for drugs, days in [(drugs, list(run)) for drugs, run in groupby(calendar, taken.get)]:
        beside = taken.get(days[0] - step, set())
        if drugs and len(days) < min_overlap and drugs < beside:
            taken.update(dict.fromkeys(days, beside))


def lines(spells, gap, min_overlap):
    every = eras(spells, gap)
    kept = [
        (drug, days)
        for drug, days in every
        if len(days) >= min_overlap or not any(days < other for _, other in every)
    ]
    taken = {}
    for drug, days in kept:
        later = [other for _, other in kept if min(other) > min(days)]
        switched = [other for other in later if len(days & other) < min_overlap]
        for day in days.difference(*switched):
            taken.setdefault(day, set()).add(drug)
    for step in (1, -1):
        absorb_remainders(taken, min_overlap, step)
    found = []
    calendar = range(min(taken, default=0), max(taken, default=0) + 1)
    for drugs, run in groupby(calendar, taken.get):
        if drugs:
            days = list(run)
            found.append(("+".join(sorted(drugs)), days[0], days[-1] + 1))
    return found
