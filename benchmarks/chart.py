"""Draws each load's contenders as bars, to that load's own scale."""

from benchmarks.contenders import AGENTS, INBOX, LIMIT, OURS, SERIAL, THREADED
from benchmarks.race import BURSTS, HOT, SCATTERED, STARTS

_COLOURS = {
    LIMIT: "#d0d4da",
    AGENTS: "#8b95a1",
    SERIAL: "#8b95a1",
    THREADED: "#8b95a1",
    OURS: "#1f6feb",
    INBOX: "#1f6feb",
}
_LEFT, _BAR, _WIDTH, _LINE = 190, 440, 700, 20


def draw(results, store):
    parts, y = (
        [f'<text x="12" y="24" font-size="15" font-weight="bold">Changes per second, on {store}</text>'],
        30,
    )
    for load in (BURSTS, HOT, SCATTERED, STARTS):
        rates = {name: rate for name in _COLOURS if (rate := results.median(store, load, name))}
        y += _LINE + 8
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{load}</text>')
        for name, rate in rates.items():
            y += _LINE
            length = round(_BAR * rate / max(rates.values()))
            parts += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="{_LEFT}" y="{y - 12}" width="{length}" height="15" fill="{_COLOURS[name]}"/>',
                f'<text x="{_LEFT + length + 6}" y="{y}">{rate:,.0f}</text>',
            ]
    size = f'width="{_WIDTH}" height="{y + _LINE}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
