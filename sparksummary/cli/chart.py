"""Draw curves with characters. No point is sampled away, so a spike of one step in a million shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import click
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_BRAILLE_BLANK = 0x2800
_BRAILLE_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


class Pen(NamedTuple):
    """A curve is told from the others by its colour, or by its mark where there is no colour."""

    colour: str
    mark: str


class Line(NamedTuple):
    """`x` never falls, and `y` is finite."""

    x: NDArray[np.int64]
    y: Floats
    pen: Pen


@dataclass(frozen=True)
class Chart:
    width: int
    height: int
    braille: bool
    ascii: bool
    log: bool

    def draw(self, lines: Sequence[Line]) -> list[str]:
        """The rows of text, with axes. Later lines cover earlier ones."""
        scale = np.log10 if self.log else np.asarray
        left, right = min(int(line.x[0]) for line in lines), max(int(line.x[-1]) for line in lines)
        low = float(scale(min(line.y.min() for line in lines)))
        high = float(scale(max(line.y.max() for line in lines)))
        labels = self._labels(low, high)
        margin = max(map(len, labels.values()))
        columns = max(self.width - margin - 2, 10)
        down, across = _BRAILLE_DOTS.shape if self.braille else (1, 1)

        dots, owners = np.zeros((self.height, columns), int), np.full((self.height, columns), -1)
        for number, line in enumerate(lines):
            # The difference is taken first, since a float can't tell large steps apart.
            x = _share((line.x - np.int64(left)).view(np.uint64).astype(float), 0, right - left)
            y = 1 - _share(scale(line.y), low, high)
            pixels = _trace(x * (columns * across - 1), y * (self.height * down - 1), columns * across)
            rows = np.arange(self.height * down)[:, None]
            cells = ((rows >= pixels[0]) & (rows <= pixels[1])).reshape(self.height, down, columns, across)
            drawn = (cells * _BRAILLE_DOTS[None, :down, None, :across]).sum((1, 3))
            same_pen = np.isin(owners, [other for other in range(number) if lines[other].pen == line.pen])
            dots = np.where(drawn > 0, drawn | dots * same_pen, dots)
            owners[drawn > 0] = number

        tick, bar, corner, rule = "+|+-" if self.ascii else "┤│└─"
        text = []
        for row in range(self.height):
            cells_here = zip(dots[row].tolist(), owners[row].tolist(), strict=True)
            body = "".join(self._cell(dot, lines[owner].pen) if dot else " " for dot, owner in cells_here)
            text.append(f"{labels.get(row, ''):>{margin}} {tick if row in labels else bar}{body}".rstrip())
        text.append(f"{'':{margin}} {corner}{rule * columns}")
        text.append(f"{'':{margin}}  {_steps(left, right, columns)}")
        return text

    def _cell(self, dots: int, pen: Pen) -> str:
        return click.style(chr(_BRAILLE_BLANK + dots) if self.braille else pen.mark, fg=pen.colour)

    def _labels(self, low: float, high: float) -> dict[int, str]:
        """By row, with as many digits as it takes to tell them apart."""
        last = self.height - 1
        rows = sorted({round(last * part / 4) for part in range(5)}) if low < high else [round(last / 2)]
        values = np.array([high * (1 - row / last) + low * (row / last) for row in rows])
        with np.errstate(over="ignore"):
            values = 10**values if self.log else values
        for digits in range(4, 18):
            labels = [f"{value:.{digits}g}" for value in values]
            if len(set(labels)) == len(labels):
                break
        return dict(zip(rows, labels, strict=True))


def _share(values: Floats, low: float, high: float) -> Floats:
    """From 0 at `low` to 1 at `high`. Halving keeps the widest range from overflowing."""
    span = high / 2 - low / 2
    return np.clip((values / 2 - low / 2) / span, 0, 1) if span else np.full(len(values), 0.5)


def _trace(x: Floats, y: Floats, width: int) -> tuple[Floats, Floats]:
    """The first and the last row that the line passes through in each column of pixels."""
    column = np.rint(x).astype(np.intp)
    top, bottom = np.full(width, np.inf), np.full(width, -np.inf)
    starts = np.flatnonzero(np.diff(column, prepend=-1))
    top[column[starts]], bottom[column[starts]] = (
        np.minimum.reduceat(y, starts),
        np.maximum.reduceat(y, starts),
    )
    borders = np.arange(column[0], column[-1])
    crossings = np.interp(borders + 0.5, x, y)
    for side in (borders, borders + 1):
        top[side], bottom[side] = np.minimum(top[side], crossings), np.maximum(bottom[side], crossings)
    return np.rint(top), np.rint(bottom)


def _steps(left: int, right: int, columns: int) -> str:
    if left == right:
        return str(left).center(columns).rstrip()
    text, middle = str(left), (left + right) // 2
    if columns >= 3 * max(len(text), len(str(right))) + 6 and left < middle:
        place = round((middle - left) / (right - left) * (columns - 1))
        text = text.ljust(place - len(str(middle)) // 2) + str(middle)
    return f"{text} {right:>{max(columns - len(text) - 1, 0)}}"
