"""The programs under test, and others that tests need."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

from .waiting import TIMEOUT, wait_until

ROOT = Path(__file__).resolve().parents[3]
BIN = ROOT / os.environ.get("BLASTER_BIN", "build/bin")


def run(command, input=None, env=None, check=True, text=True, timeout=TIMEOUT, cwd="/"):
    """Runs a program to its end and returns a CompletedProcess. `env` is added to ours."""
    result = subprocess.run(
        [str(word) for word in command],
        **({"stdin": subprocess.DEVNULL} if input is None else {"input": input}),
        env=os.environ | (env or {}),
        capture_output=True,
        text=text,
        timeout=timeout,
        cwd=cwd,
    )
    assert not check or result.returncode == 0, result
    return result


def blaster(*arguments, bin=BIN, **options):
    """Runs the `blaster` command, with the options of run()."""
    return run([bin / "blaster", *arguments], **options)


def blasterd(*arguments, **options):
    """Like blaster(), for -check and other runs that end by themselves."""
    return run([BIN / "blasterd", *arguments], **options)


def server_program(name):
    """The path of etcd, promtool or another program that scripts/server-program knows."""
    return run([ROOT / "scripts/server-program", name], timeout=600).stdout.strip()


class Process:
    """A program in the background, with both its outputs appended to a log file."""

    def __init__(self, command, log_path, env=None, rlimits=None):
        """`rlimits` maps resource.RLIMIT_* to soft limits."""
        self.command = [str(word) for word in command]
        self.log_path = Path(log_path)
        self.env = dict(env or {})
        self.rlimits = dict(rlimits or {})
        self._child = None
        self._log_start = 0

    def start(self):
        assert not self.running
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log_path.parent,
                env=os.environ | self.env,
                preexec_fn=self._limit_self if self.rlimits else None,
            )
        return self

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    @property
    def exit_status(self):
        """None while it runs; minus the signal's number if one ended it."""
        return self._child and self._child.poll()

    def log(self):
        """What it has written since its last start."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def sanitizer_report(self):
        """From the first finding of any of its runs on, or None. TSan lets a program go on."""
        text = self.log_path.read_text(errors="replace") if self.log_path.exists() else ""
        found = re.search(r"(\w+Sanitizer:|: runtime error:).{0,20000}", text, re.DOTALL)
        return found and found[0]

    def wait_for_log(self, text, count=1):
        wait_until(lambda: self.log().count(text) >= count, f"{text!r} in {self.log_path.name}")

    def wait(self, timeout=TIMEOUT):
        return self._child.wait(timeout)

    def signal(self, number):
        self._child.send_signal(number)

    def kill(self):
        """kill -9."""
        if self.running:
            self._child.kill()
            self.wait()

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def pause(self):
        self.signal(signal.SIGSTOP)

    def resume(self):
        self.signal(signal.SIGCONT)

    def set_rlimit(self, which, soft):
        """Changes a limit of the running process."""
        resource.prlimit(self.pid, which, (soft, resource.prlimit(self.pid, which)[1]))

    @property
    def sanitized(self):
        """Then its memory says nothing: sanitizers keep what is freed, and shadow all."""
        return "san.so" in self._proc("maps")

    def rss(self):
        """Resident memory in bytes."""
        return self.kernel_figure("VmRSS") * 1024

    def peak_rss(self):
        return self.kernel_figure("VmHWM") * 1024

    def kernel_figure(self, name):
        """A number in /proc/PID/status."""
        return int(re.search(rf"^{name}:\s+(\d+)", self._proc("status"), re.MULTILINE)[1])

    def cpu_ticks(self, main_thread=False):
        """The processor time of the whole process so far, or of its main thread alone."""
        stat = self._proc(f"task/{self.pid}/stat" if main_thread else "stat")
        user, system = stat.rpartition(")")[2].split()[11:13]
        return int(user) + int(system)

    def _proc(self, name):
        return Path(f"/proc/{self.pid}/{name}").read_text()

    def _limit_self(self):
        for which, soft in self.rlimits.items():
            resource.setrlimit(which, (soft, resource.getrlimit(which)[1]))
