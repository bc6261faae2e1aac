"""The figures as tables."""

from collections.abc import Sequence

from pager_bench.report import Sheet
from pager_bench.scale.long import SHORT, Point
from pager_bench.scale.many import Crowd, Rate
from pager_bench.scale.probes import Time
from pager_bench.scale.users import FEW, Turns

_MEASURES = {
    "turn": "append + build, median",
    "eviction": "the same, on eviction turns",
    "search": "hybrid search, median",
    "reopen": "reopen and build, in a new process",
    "first_fit": "first fit of the whole history there",
    "fit": "fit of an unchanged history",
    "comparison": "history == a copy of it",
}


def _ms(time: Time | None) -> str:
    return f"{time.wall:,.1f} ({time.cpu:,.1f})" if time else "-"


def _ratio(later: Time | None, earlier: Time | None) -> str:
    if not (later and earlier and earlier.wall and earlier.cpu):
        return "-"
    return f"{later.wall / earlier.wall:.2f} ({later.cpu / earlier.cpu:.2f})"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def of_point(point: Point) -> list[Sheet]:
    title = f"{point.messages:,} messages, {point.tokens:,} tokens, {point.pages:,} pages"
    times = [
        [label, _ms(point.short[name]), _ms(point.long[name]), _ratio(point.long[name], point.short[name])]
        for name, label in _MEASURES.items()
    ]
    whole = point.store_bytes + point.unbuilt_bytes
    laps = f" (the files {point.text_laps:.1f} times)" if point.text_laps > 1 else ""
    sizes = [
        ["own memory, at most", _number(point.own_megabytes), ""],
        [f"text{laps}", _mb(point.text_bytes), "1.00"],
        ["store", _mb(point.store_bytes), f"{point.store_bytes / point.text_bytes:.2f}"],
        ["store with a view each turn, estimated", _mb(whole), f"{whole / point.text_bytes:.2f}"],
    ]
    return [
        Sheet(title, ["ms (of CPU)", f"at {SHORT:,}", f"at {point.messages:,}", "ratio"], times),
        Sheet("", ["", "MB", "against the text"], sizes),
    ]


def _mb(size: int) -> str:
    return f"{size / 1e6:,.1f}"


def of_crowd(crowd: Crowd) -> Sheet:
    rows = [
        ["create and fit, ms (of CPU)", _ms(crowd.first_tenth), _ms(crowd.last_tenth)],
        ["own memory, MB", _number(crowd.megabytes_at_a_tenth), _number(crowd.megabytes_at_the_end)],
        ["store, bytes a session", "", _number(crowd.bytes_per_session)],
        ["list all, ms (of CPU)", "", _ms(crowd.listing)],
        ["expire a tenth, ms (of CPU)", "", _ms(crowd.expiry)],
    ]
    return Sheet(f"{crowd.sessions:,} sessions of one request", ["", "at a tenth", "at the end"], rows)


def of_users(turns: Turns, sessions: int) -> Sheet:
    row = ["first fit", _ms(turns.with_few), _ms(turns.with_many), _ratio(turns.with_many, turns.with_few)]
    return Sheet("A user's memory", ["ms (of CPU)", f"{FEW} sessions", f"{sessions:,}", "ratio"], [row])


def of_rates(rates: Sequence[Rate]) -> Sheet:
    rows = [
        [r.store, str(r.hosts), _ms(r.turn), _ms(r.whole), _number(r.fit_round_trips), _number(r.round_trips)]
        for r in rates
    ]
    headings = ["ms (of CPU)", "pagers", "fit, median", "mean, with indexing", "trips, fit", "trips, all"]
    return Sheet("Turns of one session", headings, rows)
