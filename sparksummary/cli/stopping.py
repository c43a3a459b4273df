"""Let a command that runs until it is stopped finish properly."""

import contextlib
import signal
from collections.abc import Iterator

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, `kill` or a closed terminal ends the block, and the program goes on after it."""
    # A signal that `nohup` or a shell's `&` had us ignore stays ignored.
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, signal.default_int_handler) for number in heeded}
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
