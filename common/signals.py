"""The signals that ask a command to save its work and stop."""

import signal

# A closing terminal sends this more than once, so a repeat must not cut the saving short.
HANGUP: signal.Signals | None = getattr(signal, "SIGHUP", None)


def stop_signals() -> list[signal.Signals]:
    """Return those that this system has. SIGBREAK is Ctrl-Break on Windows."""
    names = ("SIGINT", "SIGTERM", "SIGBREAK")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    if HANGUP and signal.getsignal(HANGUP) != signal.SIG_IGN:  # `nohup` has it ignored
        numbers.append(HANGUP)
    return numbers
