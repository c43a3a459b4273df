"""Find the runs in a logdir, and their event files."""

from collections import defaultdict

from sparksummary.format.names import STAGING_DIR, holds_events
from sparksummary.storage.store import Entry, Store


def find_runs(store: Store) -> dict[str, list[Entry]]:
    """Map each run to its event files, both sorted by name. Empty if there is no such directory.

    A run is a directory with an event file, named by its path below the store, or "." for the store itself.
    Entries have base names: read one with `store.child(run).read(entry.name)`.
    """
    runs = defaultdict(list)
    for entry in store.walk(skip={STAGING_DIR}):
        run, _, name = entry.name.rpartition("/")
        if holds_events(name):
            runs[run or "."].append(entry._replace(name=name))
    return {run: sorted(runs[run]) for run in sorted(runs)}
