"""A row of the benchmark's table."""

from typing import NamedTuple


class Row(NamedTuple):
    """`figures` begins with ours, then the one that it is compared with. A figure that stands alone has no ratio."""

    work: str
    unit: str
    figures: dict
    limit: float | None
    at_least: bool = False

    @property
    def result(self):
        ours, *others = self.figures.values()
        return ours / others[0] if others else ours

    def __str__(self):
        unit = "×" if len(self.figures) > 1 else self.unit
        figures = "; ".join(f"{name} {short(value)} {self.unit}" for name, value in self.figures.items())
        if self.limit is None:
            return f"| {self.work} | {figures} | {short(self.result)} {unit} | none | |"
        met = self.result >= self.limit if self.at_least else self.result <= self.limit
        target = f"{'≥' if self.at_least else '≤'} {self.limit:g} {unit}"
        return f"| {self.work} | {figures} | {short(self.result)} {unit} | {target} | {'yes' if met else '**no**'} |"


def short(value):
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 3 else f"{value:.2f}"
