"""`local:` models: a llama-server that starts on first use and ends with Lilith."""

import atexit
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from lilith.core.concurrency import in_thread
from lilith.core.errors import ModelError, UsageError
from lilith.core.model import Request
from lilith.providers.chat_completions import ChatAdapter
from lilith.providers.endpoint import Endpoint
from lilith.providers.reply_reader import Json
from lilith.settings import Settings
from lilith.settings.providers import Provider

START_SECONDS = 3600  # the first start of a hub model downloads it
LOG_LINES = 8
HOW_TO_INSTALL = (
    "Install llama.cpp (`brew install llama.cpp` or `conda install -c conda-forge llama.cpp`), "
    "or set LILITH_LLAMA_SERVER to the program's path."
)


class LlamaAdapter(ChatAdapter):
    """A `local:` model, whose server is started by the first call."""

    def __init__(self, provider: Provider, model: str, settings: Settings) -> None:
        super().__init__(provider, model, settings)
        source = _model_arguments(model)
        self._command = (_program(settings), *source)

    def body(self, request: Request) -> Json:
        return super().body(request) | {"model": Path(self.model).name}

    async def endpoint(self) -> Endpoint:
        server = _servers.setdefault(self._command, _LlamaServer(self.provider, self._command))
        return server.running() or await in_thread(lambda: server.start(self.settings.hf_token))


def _program(settings: Settings) -> str:
    """Return the path of llama-server. Raise a UsageError if it is not installed."""
    wanted = settings.llama_server or "llama-server"
    if program := shutil.which(os.path.expanduser(wanted)):
        return program
    raise UsageError(f"A local model needs {wanted}, which was not found. {HOW_TO_INSTALL}")


def _model_arguments(model: str) -> tuple[str, str]:
    """Return llama-server's arguments for a GGUF file or a hub name, or raise a UsageError."""
    path = os.path.expanduser(model)
    if os.path.isfile(path):
        return "-m", os.path.abspath(path)
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", model) and not path.lower().endswith(".gguf"):
        return "-hf", model
    raise UsageError(
        f"There is no file {model}. After local:, give the path of a GGUF file, "
        "or a hub name such as ggml-org/Qwen3-4B-GGUF."
    )


class _LlamaServer:
    """One llama-server, shared by every run and thread of this process."""

    def __init__(self, provider: Provider, command: tuple[str, ...]) -> None:
        self._provider = provider
        self._command = command
        self._lock = threading.Lock()
        self._keeper: subprocess.Popen[bytes] | None = None
        self._endpoint: Endpoint | None = None

    def running(self) -> Endpoint | None:
        """Return the server's endpoint, or None if it is not running."""
        if self._keeper and self._keeper.poll() is None:
            return self._endpoint
        return None

    def start(self, hub_token: str | None) -> Endpoint:
        """Start the server unless it is running, and block until it answers."""
        with self._lock:
            if endpoint := self.running():
                return endpoint
            self.stop()
            # Any web page may call a loopback port, so the server gets a key.
            port = _free_port()
            key = secrets.token_hex(16)
            variables = {"LLAMA_API_KEY": key}
            if hub_token:
                variables["HF_TOKEN"] = hub_token
            with tempfile.TemporaryFile() as log:
                if not self._launch(port, variables, log.fileno()):
                    self.stop()
                    log.seek(max(0, log.seek(0, os.SEEK_END) - 4000))
                    lines = log.read().decode(errors="replace").splitlines()[-LOG_LINES:]
                    told = f"llama-server did not start with {self._command[-1]}. Its log ends:"
                    raise ModelError("\n".join([told, *lines]), "account")
            self._endpoint = Endpoint(self._provider, f"http://127.0.0.1:{port}/v1", key)
            return self._endpoint

    def _launch(self, port: int, variables: dict[str, str], log: int) -> bool:
        """Run the server under llama_keeper.py, and return whether it became ready in time."""
        command = [*self._command, "--host", "127.0.0.1", "--port", str(port), "--jinja"]
        self._keeper = keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("llama_keeper.py"), *command],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C stops a question, not the server
        )
        assert keeper.stdin
        keeper.stdin.write(f"{json.dumps(variables)}\n".encode())
        deadline = time.monotonic() + START_SECONDS
        while keeper.poll() is None and time.monotonic() < deadline:
            if _is_healthy(port):
                return True
            time.sleep(0.05)
        return False

    def stop(self) -> None:
        """Stop the server by closing its keeper's input, and wait for it to end."""
        keeper = self._keeper
        self._keeper = self._endpoint = None
        if keeper and keeper.stdin:
            keeper.stdin.close()
            keeper.wait()


_servers: dict[tuple[str, ...], _LlamaServer] = {}


@atexit.register
def stop_servers() -> None:
    """Stop every llama-server that this process started."""
    for server in list(_servers.values()):
        server.stop()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _is_healthy(port: int) -> bool:
    from http.client import HTTPConnection, HTTPException

    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200  # 503 while the model loads
    except (OSError, HTTPException):
        return False
