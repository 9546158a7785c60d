"""Collects measurements, and prints them with medians, spread and ratios."""

import json
import statistics
import sys
from collections import defaultdict


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Results:
    def __init__(self):
        self.values = defaultdict(list)

    def add(self, store, load, contender, unit, value):
        self.values[store, load, contender, unit].append(value)
        print(f"  {store}: {load}: {contender}: {number(value)} {unit}", file=sys.stderr, flush=True)

    def median(self, store, load, contender):
        """Of its first unit. None if it was not measured."""
        found = (values for key, values in self.values.items() if key[:3] == (store, load, contender))
        return next(map(statistics.median, found), None)

    def table(self):
        yield "| Store | Load | Contender | Median | Lowest to highest | Unit |"
        yield "|---|---|---|--:|--:|---|"
        groups = list(dict.fromkeys(key[:2] for key in self.values))
        for key in sorted(self.values, key=lambda key: groups.index(key[:2])):
            store, load, contender, unit = key
            values = self.values[key]
            spread = f"{number(min(values))} to {number(max(values))}" if len(values) > 1 else ""
            yield f"| {store} | {load} | {contender} | {number(statistics.median(values))} | {spread} | {unit} |"

    def save(self, path):
        path.write_text(json.dumps([[*key, values] for key, values in self.values.items()], indent=1))
