"""The `lilith` command as a process of its own."""

import json
import os
import subprocess
import sys
import time


class Command:
    def __init__(self, folder, timeout=120, **environment):
        self.folder, self.timeout, self.environment = folder, timeout, environment

    def start(self, *arguments, stdin=subprocess.DEVNULL, **environment):
        return subprocess.Popen(
            [sys.executable, "-m", "lilith", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.environment | environment,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def run(self, *arguments, code=0, piped="", **environment):
        """Standard output and standard error."""
        with self.start(*arguments, stdin=subprocess.PIPE, **environment) as process:
            out, err = process.communicate(piped, timeout=self.timeout)
        assert process.returncode == code, out + err
        assert "Traceback" not in err, err
        return out, err

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options)[0])


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
