"""Child processes: run to the end, or kept in the background and stopped by id."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
Command = Sequence[str | Path]


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 120) -> T:
    """The first true value of `probe`. A connection that is refused counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(OSError):
            if value := probe():
                return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.2)


def run(
    command: Command, env: Mapping[str, str] | None = None, seconds: float = 300, check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Runs a command and captures its output. With `check`, a failure raises an error that shows the output."""
    done = subprocess.run(command, env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=seconds)
    if check and done.returncode != 0:
        raise RuntimeError(f"{command} exited with {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr[-8000:]}")
    return done


def _descendants(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):
        listed = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True)
        children = [int(word) for word in listed.stdout.split()]
    return [each for child in children for each in (child, *_descendants(child))]


class Daemon:
    """A background process whose output goes to `log`."""

    def __init__(self, command: Command, log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                env={**os.environ, **(env or {})},
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for(self, what: str, probe: Callable[[], T | None], seconds: float = 180) -> T:
        """Like `wait_for`, but gives up as soon as this process ends."""

        def while_alive() -> T | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"exited with {self.process.returncode} before {what}\n{self.output()[-8000:]}")
            return probe()

        return wait_for(f"{what} (see {self.log})", while_alive, seconds)

    def resident_mb(self, at_most: bool = False) -> float:
        """Now, or the most that it has ever been."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)" if at_most else r"VmRSS:\s+(\d+)", status)[0]) / 1024

    def crash(self) -> None:
        """`kill -9` of this process alone."""
        self.process.kill()
        self.process.wait()

    def terminate(self) -> None:
        """`SIGTERM` to this process alone. It returns once the process has ended."""
        self.process.terminate()
        self.process.wait()

    def stop(self) -> None:
        """Ends the process and what it started: a NodeManager's containers are in sessions of their own."""
        if self.process.poll() is not None:
            return
        for pid in [self.process.pid, *_descendants(self.process.pid)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
