"""Draws each server's speed as bars, in SVG."""

from html import escape

_COLOURS = ["#2f6fed", "#8a94a6", "#c3c9d4", "#5d6675"]
_LEFT, _SCALE, _BAR, _GAP = 170, 470, 15, 13


def draw(rows):
    """`rows` maps a label to each server's speed, as a share of the first server's."""
    servers = list(next(iter(rows.values())))
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(servers)}
    parts, y = [], 44
    for index, name in enumerate(servers):
        x = _LEFT + 150 * index
        parts += [_bar(x, 14, _BAR, colours[name]), _text(x + 21, 26, name)]
    widest = max(speed for speeds in rows.values() for speed in speeds.values())
    for label, speeds in rows.items():
        parts.append(_text(_LEFT - 10, y + _BAR * len(speeds) / 2 + 4, label, "end"))
        for name, speed in speeds.items():
            width = _SCALE * speed / widest
            parts += [
                _bar(_LEFT, y, width, colours[name]),
                _text(_LEFT + width + 6, y + 11, f"{speed:.2f}"),
            ]
            y += _BAR
        y += _GAP
    parts.append(_text(_LEFT, y + 6, f"Speed relative to {servers[0]}; longer is faster"))
    size = f'width="{_LEFT + _SCALE + 50}" height="{y + 20}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def _bar(x, y, width, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{_BAR - 2}" fill="{colour}"/>'


def _text(x, y, text, anchor="start"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'
