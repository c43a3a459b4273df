"""What a merge did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sparksummary.format.records import Damage

RULES = ("attempt", "computation", "point", "launch")

_REASONS = {
    "attempt": "from other attempts",
    "computation": "computed again",
    "point": "not first",
    "launch": "replaced or purged",
}
LISTED = 5


@dataclass(frozen=True, repr=False, kw_only=True)
class MergeReport:
    """The state of the merged runs. Only `published` and `rewinds` are about this merge alone."""

    runs: tuple[str, ...] = ()
    """The runs that were merged, named as TensorBoard names them."""
    kept: int = 0
    """How many staged points count towards what is shown."""
    dropped: Mapping[str, int] = field(default_factory=lambda: dict.fromkeys(RULES, 0))
    """How many don't, by rule: "attempt", "computation", "point" and "launch"."""
    published: int = 0
    rewinds: int = 0
    deferred: bool = False
    """Whether a live merge left a costly correction for later."""
    unsealed: tuple[str, ...] = ()
    """Tasks whose points count although they are not known to have finished."""
    damage: tuple[Damage, ...] = ()
    lost: int = 0
    """How many points writers gave up on under `on_error="warn"`."""
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """False after damage or loss."""
        return not self.damage and not self.lost

    def __repr__(self) -> str:
        dropped = [f"{count:,} {_REASONS[rule]}" for rule, count in self.dropped.items() if count]
        lines = [
            f"MergeReport: {'ok' if self.ok else 'NOT OK'}, {counted(len(self.runs), 'run')}",
            f"  kept       {counted(self.kept, 'staged point')}",
            f"  dropped    {', '.join(dropped) or 'none'}",
            f"  published  {counted(self.published, 'point')}, {counted(self.rewinds, 'rewind')}"
            + (", more to correct later" if self.deferred else ""),
        ]
        if self.lost:
            lines.append(f"  lost       {counted(self.lost, 'point')} that could not be stored")
        for label, items in ("unsealed", self.unsealed), ("damage", self.damage), ("warning", self.warnings):
            lines += [f"  {label:<10} {printable(str(item))}" for item in items[:LISTED]]
            if len(items) > LISTED:
                lines.append(f"  {label:<10} and {len(items) - LISTED:,} more")
        return "\n".join(lines)


def add_reports(reports: Sequence[MergeReport]) -> MergeReport:
    return MergeReport(
        runs=tuple(run for report in reports for run in report.runs),
        kept=sum(report.kept for report in reports),
        dropped={rule: sum(report.dropped[rule] for report in reports) for rule in RULES},
        published=sum(report.published for report in reports),
        rewinds=sum(report.rewinds for report in reports),
        deferred=any(report.deferred for report in reports),
        unsealed=tuple(task for report in reports for task in report.unsealed),
        damage=tuple(damage for report in reports for damage in report.damage),
        lost=sum(report.lost for report in reports),
        warnings=tuple(warning for report in reports for warning in report.warnings),
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
