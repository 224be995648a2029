"""Caps for a program under test, so that a limit is shown to act before the memory or the time has been spent."""

import os


def capped(*command, mebibytes=512, seconds=60):
    """The time is CPU time. The sanitizers reserve terabytes, and run several times slower."""
    if os.environ.get("SPRIG_SANITIZED"):
        return ["prlimit", f"--cpu={20 * seconds}", *command]
    return ["prlimit", f"--cpu={seconds}", f"--data={mebibytes << 20}", *command]
