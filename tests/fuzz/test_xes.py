"""XES logs."""

import gzip
from datetime import UTC, datetime, timedelta, timezone
from xml.sax.saxutils import quoteattr

from hypothesis import strategies as st

import decursus as dc
from fuzz.harness import anywhere, edited, fuzz, outcome, pick

NAMES = st.text("ab0é<&\"' ", min_size=1, max_size=4).map(str.strip).filter(bool)
EVENTS = st.lists(st.tuples(NAMES, st.integers(0, 10**6)), min_size=1, max_size=3)
DECOY = '<string key="concept:name" value="no"/><date key="time:timestamp" value="1970-01-01"/>'
NESTED = f'<list key="l"><values>{DECOY}</values></list><container key="c">{DECOY}</container>'
PIECES = pick(
    *["", "<", '"', "&a;", "&#0;", "\0", "<trace>", "</trace>", "<event/>", "<log>", DECOY],
    *["<trace/>", "<![CDATA[", "<!--", "<?a?>", "<!DOCTYPE a>", "utf-16", "big5", "9", "-", "+"],
)


def log_of(draw, traces):
    """Return a log that spells these traces in any of the ways that the standard allows."""

    def attribute(kind, key, value):
        return f'<{kind} key="{key}" value={quoteattr(value)}>{draw(pick("", DECOY))}</{kind}>'

    def element(tag, children):
        children = draw(st.permutations([*children, draw(pick("", NESTED, "<!-- <event> -->"))]))
        return f"<{tag}>{''.join(children)}</{tag}>"

    def event(name, minutes):
        zone = timezone(timedelta(minutes=draw(pick(0, 60, -210))))
        moment = datetime(2021, 1, 1, tzinfo=UTC) + timedelta(minutes=minutes)
        time = moment.astimezone(zone).isoformat(timespec=draw(pick("seconds", "milliseconds")))
        own = attribute("string", "concept:name", name), attribute("date", "time:timestamp", time)
        return element("event", own)

    body = "\n".join(
        element("trace", [attribute("string", "concept:name", id), *(event(*e) for e in events)])
        for id, events in traces.items()
    )
    root = draw(pick("<log>", '<log xes.version="1849-2016" xmlns="http://www.xes-standard.org/">'))
    return f'{root}<global scope="event">{DECOY}</global>{DECOY}{body}</log>'


@fuzz
def test_logs_come_back(draw, tmp_path):
    traces = draw(st.dictionaries(NAMES, EVENTS, min_size=1, max_size=3))
    encoding = draw(pick("UTF-8", "UTF-16", "ISO-8859-1"))
    data = f'<?xml version="1.0" encoding="{encoding}"?>{log_of(draw, traces)}'.encode(encoding)
    path = tmp_path / draw(pick("log.xes", "log.xes.gz"))
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    events = dc.read_events(path)
    assert sorted(events.ids) == sorted(traces)
    for id, own in zip(events.ids, events, strict=True):
        first = min(minutes for _, minutes in traces[id])
        assert sorted(own) == sorted((name, (at - first) / 1440) for name, at in traces[id])


@fuzz
def test_edited_logs(draw, tmp_path):
    text = log_of(draw, {"p": [("A", 0), ("B", 5)], "q": [("A", 9)]})
    tags = f'<?xml version="1.0" encoding="UTF-8"?>{text}'.replace("><", ">\f<").split("\f")
    for _ in range(draw(st.integers(1, 3))):
        at = draw(anywhere(len(tags)))
        whole = pick("<trace><event/></trace>", "<trace/>", "<event/>", DECOY, "<log/>", text)
        tags[at] = draw(pick(tags[at] + draw(whole), edited(draw, tags[at], PIECES, 1)))
    (tmp_path / "log.xes").write_bytes("".join(tags).encode())
    options = draw(pick({}, {}, {"encoding": "cp1252"}, {"event": "+"}, {"time": "concept:name"}))
    if events := outcome(dc.read_events, tmp_path / "log.xes", **options):
        assert events.lengths.all()
