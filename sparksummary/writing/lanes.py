"""A writer's way into a sink, laid out so that logging a scalar takes few attribute look-ups."""

from sparksummary.merging.headers import Context
from sparksummary.writing.sink import Sink


class Lane:
    """`steady` says that the calling thread may keep using it for as long as its sink is open."""

    __slots__ = ("number", "rows", "sink", "steady", "tags", "ticket")

    def __init__(self, sink: Sink, context: Context, steady: bool) -> None:
        self.sink = sink
        self.ticket = sink.ticket(context)
        self.steady = steady
        self.number = self.ticket.number
        self.rows = sink.buffer.rows
        self.tags = sink.buffer.tags
