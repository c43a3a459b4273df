"""Check the `tags` argument of the readers."""

from collections.abc import Iterable


def wanted_tags(tags: str | Iterable[str] | None) -> frozenset[str] | None:
    """The tags to read, or None for all. They are exact names, never patterns."""
    if tags is None:
        return None
    listed = list(tags) if isinstance(tags, Iterable) and not isinstance(tags, (str, bytes)) else [tags]
    for tag in listed:
        if not isinstance(tag, str):
            raise TypeError(f"tags must be a string, several strings or None, but got {tag!r}")
    return frozenset(map(str, listed))
