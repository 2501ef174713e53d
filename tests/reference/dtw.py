"""Drop-DTW and the mean step in plain Python. An event is (name or {name: probability}, time)."""

import math
from collections import Counter
from functools import cache


def as_mixture(event):
    return event if isinstance(event, dict) else {event: 1.0}


def match_cost(a, b, i, j, metric):
    (x, s), (y, t) = a[i], b[j]
    if metric.max_gap is not None and abs(s - t) > metric.max_gap:
        return math.inf
    if metric.band is not None and abs(i - j) > metric.band:
        return math.inf
    x, y = as_mixture(x), as_mixture(y)
    apart = sum((x.get(name, 0) - y.get(name, 0)) ** 2 for name in x | y)
    return math.sqrt(metric.weight_of_types * apart + ((s - t) / metric.time_scale) ** 2)


def drops(count, metric):
    return count * metric.drop_cost if count else 0.0


def distance(a, b, metric):
    """The recurrence, cell by cell."""
    drop = metric.drop_cost
    best = [drops(j, metric) for j in range(len(b) + 1)]
    column_kept = [math.inf] * (len(b) + 1)
    for i in range(len(a)):
        above, best, row_kept = best, [drops(i + 1, metric)], math.inf
        for j in range(len(b)):
            match = match_cost(a, b, i, j, metric) + min(above[j], row_kept, column_kept[j + 1])
            row_kept = min(match, row_kept + drop)
            column_kept[j + 1] = min(match, column_kept[j + 1] + drop)
            best.append(min(row_kept, above[j + 1] + drop))
    return best[-1]


def alignment_cost(a, b, pairs, metric):
    """The objective itself: the matches, plus a drop for each event in none."""
    unmatched = len(a) - len({i for i, _ in pairs}) + len(b) - len({j for _, j in pairs})
    return sum(match_cost(a, b, i, j, metric) for i, j in pairs) + drops(unmatched, metric)


@cache
def monotone_sets(n, m):
    """Every set of cells in which none lies both below and to the left of another."""
    found = [()]
    for i in range(n):
        for j in range(m):
            found += [(*pairs, (i, j)) for pairs in found if not pairs or pairs[-1][1] <= j]
    return found


def brute_force(a, b, metric):
    return min(alignment_cost(a, b, pairs, metric) for pairs in monotone_sets(len(a), len(b)))


def mean_step(centre, members, weights, align):
    """One step of the paper's Algorithm 2, before any crossed times are pooled."""
    matched = [[] for _ in centre]
    for member, weight in zip(members, weights, strict=True):
        for i, j in align(centre, member):
            matched[i].append((*member[j], weight))
    mean = []
    for events in filter(None, matched):
        total = sum(weight for _, _, weight in events)
        shares = Counter()
        for event, _, weight in events:
            for name, share in as_mixture(event).items():
                shares[name] += weight * share / total
        mean.append((dict(shares), sum(time * weight for _, time, weight in events) / total, total))
    return mean
