"""Lets a program that has started servers clean up after Ctrl-C."""

import signal

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
EXIT_INTERRUPTED = 130


def interrupt_once() -> None:
    """The first signal raises KeyboardInterrupt. Later ones would cut the cleanup short."""
    def interrupt(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in _SIGNALS:
        signal.signal(number, interrupt)
