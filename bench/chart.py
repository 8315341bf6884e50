"""Groups of horizontal bars, as SVG."""

from html import escape

LINE, LABELS, BARS, WIDTH = 20, 110, 480, 720


def chart(groups):
    """Each group is a title and `{name: (value, label)}`, with ours first. Each has a scale of its own, from zero."""
    parts, y = [], 4
    for title, bars in groups:
        y += LINE + 8
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        longest = max(value for value, _ in bars.values())
        for place, (name, (value, label)) in enumerate(bars.items()):
            y += LINE
            length, colour = round(BARS * value / longest), "#adb5bd" if place else "#1c7ed6"
            parts.append(
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>'
                f'<rect x="{LABELS}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>'
                f'<text x="{LABELS + length + 6}" y="{y}">{escape(label)}</text>'
            )
    size = f'width="{WIDTH}" height="{y + LINE}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#212529">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
