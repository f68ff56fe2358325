"""The ways to start a kernel. A backend is a function from a Confinement to a Launch."""

import glob
import json
import mimetypes
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.machinery import PathFinder
from pathlib import Path

from lilith.core.errors import ToolError
from lilith.core.lending import Folder
from lilith.core.workspace import SCRATCH
from lilith.sandbox.guest.limits import MAX_MEMORY_BYTES, MAX_THREADS

# MERGED seatbelt: Confinement on macOS, as a profile for `sandbox-exec`.

PROGRAM = "/usr/bin/sandbox-exec"
BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name "kern.version" "kern.hostname"))
; The locks and pools of multiprocessing.
(allow ipc-posix-sem)
(allow sysctl-read (sysctl-name "kern.sysv.semmns"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (literal "/dev/null"))
"""
READ = "file-read-data file-map-executable"


def wrapper(workspace: str, readable: Sequence[str], hidden: Sequence[str]) -> list[str]:
    """The command to put before the kernel's. Paths go as parameters, so none needs quoting."""
    rules = [(path, f"allow {READ}") for path in readable]
    rules += [(path, f"deny {READ}") for path in hidden]
    rules.sort(key=lambda rule: len(rule[0]))  # the last match wins, so the deepest goes last
    rules.append((workspace, f"allow {READ} file-read* file-write*"))
    lines = [f'({action} (subpath (param "P{n}")))' for n, (_, action) in enumerate(rules)]
    parameters = [f"-DP{n}={path}" for n, (path, _) in enumerate(rules)]
    return [PROGRAM, "-p", BASE + "\n".join(lines), *parameters]


# MERGED libraries: Where the interpreter's and the system's libraries lie: all that code may read outside.

GUEST = Path(__file__).resolve().with_name("guest")
# Not a whole prefix, which may be a project's folder or ~/.local, or hold /usr/src/app.
PREFIX_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share/zoneinfo", "pyvenv.cfg")
SYSTEM_PREFIXES = ("/", "/usr", "/usr/local", "/opt/local")  # the last is MacPorts'
SYSTEM = """
    /usr/share /usr/local/share
    /dev/zero /dev/random /dev/urandom /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu
    /etc/ld.so.cache /etc/ld-musl-* /etc/localtime /etc/timezone /etc/os-release /etc/python3*
    /etc/fonts /var/cache/fontconfig /etc/matplotlibrc /etc/ssl/certs /etc/ssl/openssl.cnf
    /nix/store /home/linuxbrew/.linuxbrew/Cellar /opt/homebrew/Cellar /usr/local/Cellar
    /opt/local/Library/Frameworks /opt/local/share
    /System/Library /Library/Fonts /private/var/db/dyld /private/var/db/timezone
"""


def package_folders() -> list[str]:
    """Not all of sys.path: a script's folder and an editable install are the user's own files."""
    return [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]


def python_path() -> list[str]:
    """The package folders that a fresh interpreter would not find by itself."""
    return [path for path in package_folders() if path not in site.getsitepackages()]


def import_folders() -> list[str]:
    return _real([os.path.dirname(os.__file__), *package_folders()])


def installed(module: str) -> bool:
    return PathFinder.find_spec(module, package_folders()) is not None


def readable_paths() -> list[str]:
    prefixes = (*SYSTEM_PREFIXES, sys.prefix, sys.base_prefix)
    return _real(
        [
            *(os.path.join(prefix, part) for prefix in prefixes for part in PREFIX_PARTS),
            *(path for pattern in SYSTEM.split() for path in glob.glob(pattern)),
            *map(str, mimetypes.knownfiles),  # the module fails on one that it cannot read
            *import_folders(),
            sysconfig.get_path("platstdlib"),
            *framework(),
            sys.executable,
            GUEST,
        ]
    )


def framework() -> list[str]:
    """What a framework build on macOS keeps outside bin and lib.

    Its `python` is a launcher, which starts Resources/Python.app, which loads the library that is
    named after the framework. Apple's own build also bundles libraries in Frameworks.
    """
    name = sysconfig.get_config_var("PYTHONFRAMEWORK")
    parts = (name, "Resources", "Frameworks") if name else ()
    return [os.path.join(sys.base_prefix, part) for part in parts]


def hidden_paths(private: Iterable[Path], lent: Iterable[str] = ()) -> list[str]:
    """`private`, and Lilith's checkout if it runs from one and the user has not lent it."""
    checkout = GUEST.parents[2]
    is_lent = any(checkout.is_relative_to(folder) for folder in lent)
    is_private = (checkout / "pyproject.toml").exists() and not is_lent
    return _real([*private, checkout] if is_private else private)


def _real(paths: Iterable[str | Path]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})


def unlocated(text: str, workspace: Path, lent: Iterable[Folder] = ()) -> str:
    """`text` without this machine's folders, which mean nothing to the model."""
    text = text.replace(f"{workspace}/", "").replace(str(workspace), ".")
    for folder in _code_folders():
        text = text.replace(f"{folder}/", "")
    for loan in lent:
        whole_path = rf"(?<![\w./-]){re.escape(str(loan.root))}(?![\w.-])"
        text = loan.name.join(re.split(whole_path, text))
    return text


@cache
def _code_folders() -> list[str]:
    folders = {*package_folders(), *import_folders(), str(GUEST)}
    return sorted(folders, key=len, reverse=True)


# MERGED backends: The ways to start a kernel. A backend is a function from a Confinement to a Launch.

ENGINES = ("docker", "podman")
ENGINE_SECONDS = 20
NOBODY = 65534
MAX_LISTED = 300  # withheld entries, for a backend that takes each on its command line


class UnavailableError(Exception):
    """This backend cannot run here."""


@dataclass(frozen=True)
class Confinement:
    workspace: Path  # with no link in it
    image: str
    private: Sequence[Path] = ()  # unreadable even where they lie among the libraries
    lent: Sequence[Folder] = ()
    # What the lent folders hold but do not lend, as `surveyed` last found it.
    withheld: frozenset[Path] = field(default=frozenset(), compare=False)

    def surveyed(self) -> "Confinement":
        """Return this confinement with all that the lent folders withhold just now."""
        found = {path for folder in self.lent for path in folder.survey().withheld}
        lent_by_name = {folder.root for folder in self.lent if os.access(folder.root, os.R_OK)}
        return replace(self, withheld=frozenset(found - lent_by_name))

    def covers(self, other: "Confinement") -> bool:
        """Return whether a kernel that is confined so keeps code from all that `other` does."""
        return self == other and all(map(_is_finder_file, other.withheld - self.withheld))


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    environment: Mapping[str, str] | None  # None for Lilith's own
    before_cell: Callable[[], None] | None = None
    handout: bytes = b""  # too long for a command line, so the last argument is its descriptor


def process(setup: Confinement) -> Launch:
    return _local(setup)


def native(setup: Confinement) -> Launch:
    lent = [str(folder.root) for folder in setup.lent]
    readable = [*readable_paths(), *lent]
    hidden = hidden_paths(setup.private, lent)
    if sys.platform == "linux":
        hidden += map(str, setup.withheld)
        listable = [*import_folders(), *filter(os.path.isdir, lent)]
        paths = {"readable": readable, "hidden": hidden, "listable": listable}
        return replace(_local(setup), handout=json.dumps({"landlock": paths}).encode())
    if shutil.which(PROGRAM):
        hidden += map(str, _listed(setup))
        return _local(setup, wrapper=wrapper(str(setup.workspace), readable, hidden))
    raise UnavailableError("it needs Linux or macOS")


def _listed(setup: Confinement) -> list[Path]:
    """Return the withheld entries for a command line. Raise ToolError if they are too many."""
    listed = sorted(path for path in setup.withheld if not _is_finder_file(path))
    if len(listed) > MAX_LISTED:
        raise ToolError(
            f"Python was not started: the lent folders hold {len(listed):,} hidden or private "
            f"entries, and this sandbox can keep code from only {MAX_LISTED}. The other tools "
            "still read the files. For code, the user must lend a smaller folder."
        )
    return listed


def _is_finder_file(path: Path) -> bool:
    """Return whether macOS keeps a file's looks there. Such files are in every folder."""
    return path.name == ".DS_Store" or path.name.startswith("._")


def _local(setup: Confinement, **orders: object) -> Launch:
    folders = python_path()
    arguments = _warden(str(GUEST), str(setup.workspace), python_path=folders, **orders)
    return Launch([sys.executable, *arguments], {"PYTHONPATH": ":".join(folders)})


def _warden(guest: str, workspace: str, **orders: object) -> list[str]:
    orders |= {"workspace": workspace, "scratch": f"{workspace}/{SCRATCH}"}
    return ["-Ps", f"{guest}/boot.py", "warden", json.dumps(orders)]


def docker(setup: Confinement) -> Launch:
    engine, root = _engine(setup.image), os.getuid() == 0
    user = f"{NOBODY}:{NOBODY}" if root else f"{os.getuid()}:{os.getgid()}"
    options = [
        *("--rm", "--interactive", "--pull=never", "--log-driver=none", "--entrypoint=python3"),
        *("--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
        f"--user={user}",
        f"--memory={MAX_MEMORY_BYTES}",
        f"--pids-limit={MAX_THREADS}",
        _mount(setup.workspace, "/workspace"),
        _mount(GUEST, "/guest", "readonly"),
        *_lent_mounts(setup),
    ]
    if Path(engine).resolve().name == "podman":
        options += ["--http-proxy=false", "--read-only-tmpfs=false"]
        # Its own defaults may be above what it is allowed to set.
        options += ["--ulimit=nofile=1024:1024", f"--ulimit=nproc={MAX_THREADS}:{MAX_THREADS}"]
        options += [] if root else ["--userns=keep-id"]
    command = [engine, "run", *options, "--", setup.image, *_warden("/guest", "/workspace")]
    if not root:
        return Launch(command, None)
    _hand_over(setup.workspace)
    return Launch(command, None, partial(_hand_over, setup.workspace))


def _engine(image: str) -> str:
    engines = [path for name in ENGINES if (path := shutil.which(name))]
    for engine in engines:
        with suppress(subprocess.SubprocessError):
            command = [engine, "image", "inspect", "--", image]
            subprocess.run(command, capture_output=True, check=True, timeout=ENGINE_SECONDS)
            return engine
    raise UnavailableError(
        f"no running engine has the image {image}" if engines else "no Docker or podman was found"
    )


def _lent_mounts(setup: Confinement) -> list[str]:
    """Each folder is where the workspace's link expects it, with its hidden entries covered."""
    roots = [folder.root for folder in setup.lent if folder.root.is_dir()]
    mounts = [_mount(root, str(root), "readonly") for root in roots]
    for path in _listed(setup):
        # Any harmless folder will do as a cover: podman copies what a tmpfs covers into it.
        cover = GUEST if path.is_dir() else Path(os.devnull)
        mounts.append(_mount(cover, str(path), "readonly"))
    return mounts


def _mount(source: Path, target: str, *flags: str) -> str:
    """The option is a line of CSV."""
    paths = (cell.replace('"', '""') for cell in (f"source={source}", f"target={target}"))
    return ",".join(["--mount=type=bind", *(f'"{cell}"' for cell in paths), *flags])


def _hand_over(workspace: Path) -> None:
    """Let the container's user change the files that Lilith wrote as root."""
    os.chown(workspace, NOBODY, NOBODY)
    for _, folders, files, folder in os.fwalk(workspace):
        for name in (*folders, *files):
            with suppress(FileNotFoundError):
                os.chown(name, NOBODY, NOBODY, dir_fd=folder, follow_symlinks=False)


BACKENDS: dict[str, Callable[[Confinement], Launch]] = {
    "native": native,
    "docker": docker,
    "process": process,
}
