"""A released name, argument or flag never goes away. A line of surface.txt may only gain optional ones."""

from tests.promises.surface import PINNED, surface


def test_the_public_names_and_signatures_are_as_pinned():
    assert surface() == PINNED.read_text().splitlines()
