"""A measurement beside its target, as a row of a table and as a bar."""

import math
import statistics
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

HEADING = "| Measure | Deft | Against | Ratio | Target | |\n|---|---|---|---|---|---|"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(samples, unit):
    """The median, and the range of the middle half."""
    text = f"{number(statistics.median(samples))} {unit}".strip()
    if len(set(samples)) == 1:
        return text
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return f"{text} ({number(low)} to {number(high)})"


@dataclass
class Figure:
    name: str
    unit: str
    ours: list
    # Samples by their label. The ratio is to the best of them.
    against: dict = field(default_factory=dict)
    at_most: float | None = None
    at_least: float | None = None

    @classmethod
    def of(cls, name, unit, by_contender, **target):
        peers = {key: samples for key, samples in by_contender.items() if key != "Deft"}
        return cls(name, unit, by_contender["Deft"], peers, **target)

    @property
    def ratio(self):
        best = max if self.at_least else min
        return statistics.median(self.ours) / best(map(statistics.median, self.against.values()))

    @property
    def margin(self):
        """1 is just on target, and more is better. None without a target."""
        if not self.against or not (self.at_least or self.at_most):
            return None
        return self.ratio / self.at_least if self.at_least else self.at_most / self.ratio

    def row(self):
        def times(ratio):
            return f"1/{number(1 / ratio)}" if ratio <= 0.5 else f"{number(ratio)}x"

        against = [f"{key}: {summary(each, self.unit)}" for key, each in self.against.items()]
        cells = [self.name, summary(self.ours, self.unit), "; ".join(against)]
        cells.append(times(self.ratio) if against else "")
        if self.margin is None:
            cells += ["", ""]
        else:
            cells += [
                times(self.at_least or self.at_most),
                "Met" if self.margin >= 1 else "**Missed**",
            ]
        return f"| {' | '.join(cells)} |"


def chart(figures):
    """An SVG of how far each figure is from its target, on a log scale."""
    judged = [figure for figure in figures if figure.margin is not None]
    height, target = 26 * len(judged) + 44, 560
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="860" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{target}" y="18" text-anchor="middle">short of the target | past it</text>',
    ]
    for place, figure in enumerate(judged):
        y, length = 26 * place + 32, max(-130, min(230, 60 * math.log2(figure.margin)))
        colour = "#2a7f62" if length >= 0 else "#c0392b"
        parts += [
            f'<text x="10" y="{y + 13}">{escape(figure.name.replace("`", ""))}</text>',
            f'<rect x="{target + min(length, 0):.0f}" y="{y}" width="{abs(length) + 1:.0f}" '
            f'height="17" fill="{colour}"/>',
            f'<text x="{target + max(length, 0) + 8:.0f}" y="{y + 13}">'
            f"{number(max(figure.margin, 1 / figure.margin))}x</text>",
        ]
    parts.append(f'<path d="M{target} 26V{height - 8}" stroke="black"/></svg>\n')
    return "\n".join(parts)
