"""The ways to start a confined kernel: natively on Linux or macOS, in a container, or unconfined.

A backend is a function from a `Confinement` to a `Launch`.
"""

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
from lilith.core.lending import LentFolder
from lilith.core.workspace import SCRATCH
from lilith.sandbox.guest.limits import MAX_MEMORY_BYTES, MAX_THREADS

# Confinement on macOS.
SEATBELT_PROGRAM = "/usr/bin/sandbox-exec"
SEATBELT_PROFILE = """\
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
SEATBELT_READ = "file-read-data file-map-executable"

GUEST = Path(__file__).resolve().with_name("guest")
# Not a whole prefix, which may be a project's folder or ~/.local, or hold /usr/src/app.
PREFIX_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share/zoneinfo", "pyvenv.cfg")
SYSTEM_PREFIXES = ("/", "/usr", "/usr/local", "/opt/local")  # the last is MacPorts'
SYSTEM_PATHS = """
    /usr/share /usr/local/share
    /dev/zero /dev/random /dev/urandom /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu
    /etc/ld.so.cache /etc/ld-musl-* /etc/localtime /etc/timezone /etc/os-release /etc/python3*
    /etc/fonts /var/cache/fontconfig /etc/matplotlibrc /etc/ssl/certs /etc/ssl/openssl.cnf
    /nix/store /home/linuxbrew/.linuxbrew/Cellar /opt/homebrew/Cellar /usr/local/Cellar
    /opt/local/Library/Frameworks /opt/local/share
    /System/Library /Library/Fonts /private/var/db/dyld /private/var/db/timezone
"""

# Containers.
ENGINES = ("docker", "podman")
ENGINE_SECONDS = 20
NOBODY = 65534
MAX_LISTED = 300  # withheld entries, for a backend that takes each on its command line


def seatbelt_command(workspace: str, readable: Sequence[str], hidden: Sequence[str]) -> list[str]:
    """Return the `sandbox-exec` command to put before the kernel's on macOS.

    Paths are passed as parameters, so none needs quoting.
    """
    rules = [(path, f"allow {SEATBELT_READ}") for path in readable]
    rules += [(path, f"deny {SEATBELT_READ}") for path in hidden]
    rules.sort(key=lambda rule: len(rule[0]))  # the last match wins, so the deepest goes last
    rules.append((workspace, f"allow {SEATBELT_READ} file-read* file-write*"))
    lines = []
    parameters = []
    for number, (path, action) in enumerate(rules):
        lines.append(f'({action} (subpath (param "P{number}")))')
        parameters.append(f"-DP{number}={path}")
    return [SEATBELT_PROGRAM, "-p", SEATBELT_PROFILE + "\n".join(lines), *parameters]


def installed(module: str) -> bool:
    """Return whether code in a local kernel can import a module."""
    return PathFinder.find_spec(module, _package_folders()) is not None


def readable_paths() -> list[str]:
    """Return what all code may read: the interpreter, and its and the system's libraries."""
    paths: list[str | Path] = [sys.executable, GUEST, sysconfig.get_path("platstdlib")]
    for prefix in (*SYSTEM_PREFIXES, sys.prefix, sys.base_prefix):
        for part in PREFIX_PARTS:
            paths.append(os.path.join(prefix, part))
    for pattern in SYSTEM_PATHS.split():
        paths += glob.glob(pattern)
    paths += map(str, mimetypes.knownfiles)  # the module fails on one that it cannot read
    paths += _import_folders()
    paths += _framework_paths()
    return _real_paths(paths)


def without_local_paths(text: str, workspace: Path, lent: Iterable[LentFolder] = ()) -> str:
    """Return `text` without the local folders in its paths, which mean nothing to the model."""
    text = text.replace(f"{workspace}/", "").replace(str(workspace), ".")
    for folder in _code_folders():
        text = text.replace(f"{folder}/", "")
    for lent_folder in lent:
        whole_path = rf"(?<![\w./-]){re.escape(str(lent_folder.root))}(?![\w.-])"
        text = lent_folder.name.join(re.split(whole_path, text))
    return text


class UnavailableError(Exception):
    """This backend cannot run here."""


@dataclass(frozen=True)
class Confinement:
    """What a kernel's code may reach: its workspace and the lent folders, less what is private."""

    workspace: Path  # with no link in it
    image: str
    private: Sequence[Path] = ()  # unreadable even where they lie among the libraries
    lent: Sequence[LentFolder] = ()
    # What the lent folders hold but do not lend, as `surveyed` last found it.
    withheld: frozenset[Path] = field(default=frozenset(), compare=False)

    def surveyed(self) -> "Confinement":
        """Return this confinement with all that the lent folders withhold just now."""
        found: set[Path] = set()
        for folder in self.lent:
            found.update(folder.survey().withheld)
        lent_by_name = {folder.root for folder in self.lent if os.access(folder.root, os.R_OK)}
        return replace(self, withheld=frozenset(found - lent_by_name))

    def covers(self, other: "Confinement") -> bool:
        """Return whether this confinement keeps code from everything that `other` does."""
        return self == other and all(map(_is_finder_file, other.withheld - self.withheld))


@dataclass(frozen=True)
class Launch:
    """The command that starts a sandbox, and what it needs."""

    command: Sequence[str]
    environment: Mapping[str, str] | None  # None for Lilith's own
    before_cell: Callable[[], None] | None = None
    # JSON that is too long for a command line. The last argument is a descriptor to read it from.
    extra_options: bytes = b""


def process(setup: Confinement) -> Launch:
    """Return the launch of a kernel that has resource limits but is not confined."""
    return _local(setup)


def native(setup: Confinement) -> Launch:
    """Return the launch of a kernel under Landlock or Seatbelt, or raise UnavailableError."""
    lent = [str(folder.root) for folder in setup.lent]
    readable = [*readable_paths(), *lent]
    hidden = _hidden_paths(setup.private, lent)
    if sys.platform == "linux":
        hidden += map(str, setup.withheld)
        listable = [*_import_folders(), *filter(os.path.isdir, lent)]
        paths = {"readable": readable, "hidden": hidden, "listable": listable}
        return replace(_local(setup), extra_options=json.dumps({"landlock": paths}).encode())
    if shutil.which(SEATBELT_PROGRAM):
        hidden += map(str, _listed(setup))
        return _local(setup, wrapper=seatbelt_command(str(setup.workspace), readable, hidden))
    raise UnavailableError("it needs Linux or macOS")


def docker(setup: Confinement) -> Launch:
    """Return the launch of a kernel in a container with no network, under Docker or podman."""
    engine = _engine(setup.image)
    is_root = os.getuid() == 0
    user = f"{NOBODY}:{NOBODY}" if is_root else f"{os.getuid()}:{os.getgid()}"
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
        if not is_root:
            options.append("--userns=keep-id")
    arguments = _supervisor_arguments("/guest", "/workspace")
    command = [engine, "run", *options, "--", setup.image, *arguments]
    if not is_root:
        return Launch(command, None)
    _give_to_container_user(setup.workspace)
    return Launch(command, None, partial(_give_to_container_user, setup.workspace))


BACKENDS: dict[str, Callable[[Confinement], Launch]] = {
    "native": native,
    "docker": docker,
    "process": process,
}


def _package_folders() -> list[str]:
    """Return the folders of installed packages.

    The rest of sys.path, such as a script's folder or an editable install, is the user's own files.
    """
    return [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]


def _python_path() -> list[str]:
    """Return the package folders that a fresh interpreter would not find by itself."""
    return [path for path in _package_folders() if path not in site.getsitepackages()]


def _import_folders() -> list[str]:
    """Return the real paths of the standard library and the package folders."""
    return _real_paths([os.path.dirname(os.__file__), *_package_folders()])


def _framework_paths() -> list[str]:
    """Return what a framework build on macOS keeps outside bin and lib.

    Its `python` is a launcher, which starts Resources/Python.app, which loads the library that is
    named after the framework. Apple's own build also bundles libraries in Frameworks.
    """
    name = sysconfig.get_config_var("PYTHONFRAMEWORK")
    parts = (name, "Resources", "Frameworks") if name else ()
    return [os.path.join(sys.base_prefix, part) for part in parts]


def _hidden_paths(private: Iterable[Path], lent: Iterable[str] = ()) -> list[str]:
    """Return `private`, and Lilith's checkout if it runs from one that the user has not lent."""
    checkout = GUEST.parents[2]
    is_lent = any(checkout.is_relative_to(folder) for folder in lent)
    is_private = (checkout / "pyproject.toml").exists() and not is_lent
    return _real_paths([*private, checkout] if is_private else private)


def _real_paths(paths: Iterable[str | Path]) -> list[str]:
    """Return the paths that exist, with links resolved, sorted and without repeats."""
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})


@cache
def _code_folders() -> list[str]:
    """Return the folders that appear in tracebacks, longest first."""
    folders = {*_package_folders(), *_import_folders(), str(GUEST)}
    return sorted(folders, key=len, reverse=True)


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
    """Return whether this is metadata of the macOS Finder, which is in nearly every folder."""
    return path.name == ".DS_Store" or path.name.startswith("._")


def _local(setup: Confinement, **options: object) -> Launch:
    """Return the launch of a supervisor in Lilith's own interpreter."""
    folders = _python_path()
    arguments = _supervisor_arguments(
        str(GUEST), str(setup.workspace), python_path=folders, **options
    )
    return Launch([sys.executable, *arguments], {"PYTHONPATH": ":".join(folders)})


def _supervisor_arguments(guest: str, workspace: str, **options: object) -> list[str]:
    """Return the arguments that make Python run the supervisor from the folder `guest`."""
    options |= {"workspace": workspace, "scratch": f"{workspace}/{SCRATCH}"}
    return ["-Ps", f"{guest}/boot.py", "supervisor", json.dumps(options)]


def _engine(image: str) -> str:
    """Return the first container engine that has the image. Raise UnavailableError if none has."""
    engines = list(filter(None, map(shutil.which, ENGINES)))
    for engine in engines:
        with suppress(subprocess.SubprocessError):
            command = [engine, "image", "inspect", "--", image]
            subprocess.run(command, capture_output=True, check=True, timeout=ENGINE_SECONDS)
            return engine
    if not engines:
        raise UnavailableError("no Docker or podman was found")
    raise UnavailableError(f"no running engine has the image {image}")


def _lent_mounts(setup: Confinement) -> list[str]:
    """Return options that mount each lent folder at its own path, with withheld entries covered."""
    roots = [folder.root for folder in setup.lent if folder.root.is_dir()]
    mounts = [_mount(root, str(root), "readonly") for root in roots]
    for path in _listed(setup):
        # Any harmless folder will do as a cover: podman copies what a tmpfs covers into it.
        cover = GUEST if path.is_dir() else Path(os.devnull)
        mounts.append(_mount(cover, str(path), "readonly"))
    return mounts


def _mount(source: Path, target: str, *flags: str) -> str:
    """Return a bind mount's option, with its paths quoted as the CSV that engines expect."""
    paths = (cell.replace('"', '""') for cell in (f"source={source}", f"target={target}"))
    return ",".join(["--mount=type=bind", *(f'"{cell}"' for cell in paths), *flags])


def _give_to_container_user(workspace: Path) -> None:
    """Let the container's user change the files that Lilith wrote as root."""
    os.chown(workspace, NOBODY, NOBODY)
    for _, folders, files, folder in os.fwalk(workspace):
        for name in (*folders, *files):
            with suppress(FileNotFoundError):
                os.chown(name, NOBODY, NOBODY, dir_fd=folder, follow_symlinks=False)
