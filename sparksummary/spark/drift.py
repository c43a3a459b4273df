"""How far a column has moved from a step already logged: the Kolmogorov-Smirnov distance.

New values are counted against the baseline's bucket edges, where both cumulative shares are exact. Comparing
two histograms would not do: one outlier widens the new buckets until every change fits inside one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparksummary.errors import warn_caller
from sparksummary.reading.tables import read_histograms
from sparksummary.spark.distribution import Distribution
from sparksummary.writing.scalar_writer import ScalarWriter


@dataclass(frozen=True)
class Baseline:
    """`shares` says how much of the baseline lies below each of `edges`."""

    edges: NDArray[np.float64]
    shares: NDArray[np.float64]

    def distance(self, now: Distribution) -> float:
        return float(np.abs(now.below / now.count - self.shares).max()) if now.count else math.nan


def read_baselines(writer: ScalarWriter, tags: Sequence[str], step: int) -> dict[str, Baseline]:
    """Those of the tags that had any finite value at the step."""
    writer._settle()
    found = _histograms(writer, tags, step)
    if not found:
        writer.merge()  # a copy of a writer merges only when it is told to
        found = _histograms(writer, tags, step)
    if not found:
        raise ValueError(
            f"baseline={step}: {writer.get_logdir()} has no histogram of these columns at that step. "
            "Nothing was logged. Log that step first, with the same prefix."
        )
    if new := [tag for tag in tags if tag not in found]:
        warn_caller(
            f"baseline={step} has no histogram of {', '.join(map(repr, new))}, so their drift is NaN."
        )
    return {tag: baseline for tag, baseline in found.items() if baseline}


def _histograms(writer: ScalarWriter, tags: Sequence[str], step: int) -> dict[str, Baseline | None]:
    table = read_histograms(writer._store.location, tags=tags)  # type: ignore[arg-type]
    rows = table.filter(table["step"].to_numpy() == step).to_pylist()
    return {
        row["tag"]: _baseline(row["min"], row["max"], row["bucket_limits"], row["bucket_counts"])
        for row in rows
        if row["run"] == "."
    }


def _baseline(low: float, high: float, limits: list[float], counts: list[float]) -> Baseline | None:
    if not sum(counts):
        return None
    edges = np.array([low, *limits[:-1], math.nextafter(high, math.inf)])
    return Baseline(edges, np.cumsum([0, *counts]) / sum(counts))
