"""Tell the caller about damage: one warning for each damaged file, or an error at the first damage."""

from collections.abc import Iterable

from sparksummary.errors import DamageError, SparkSummaryWarning, warn_caller
from sparksummary.format.records import Damage

_LISTED = 10


class DamageWarning(SparkSummaryWarning):
    """Set apart so that the command line can exit with its code for damage."""


class DamageReport:
    """Collects the damage in one file, as a context manager that warns on leaving."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._listed: list[Damage] = []
        self._places = self._bytes = 0

    def __enter__(self) -> "DamageReport":
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._listed:
            return
        places = [
            f"{damage.size} bytes at offset {damage.offset} ({damage.reason})" for damage in self._listed
        ]
        if self._places > len(places):
            places.append(f"and more: {self._bytes} bytes in {self._places} places in all")
        message = f"{self._listed[0].path} is damaged. Skipped {'; '.join(places)}."
        warn_caller(message, DamageWarning)

    def add(self, found: Iterable[Damage]) -> None:
        for damage in found:
            if self._strict:
                raise DamageError(f"{damage}. With strict=False they are skipped, and the rest is read.")
            self._places += 1
            self._bytes += damage.size
            if len(self._listed) < _LISTED:
                self._listed.append(damage)
