"""The ways to start a kernel. A backend is a function from a Confinement to a Launch."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from lilith.core.errors import ToolError
from lilith.core.lending import Folder
from lilith.core.workspace import SCRATCH
from lilith.sandbox import libraries, seatbelt
from lilith.sandbox.guest.limits import MAX_MEMORY_BYTES, MAX_THREADS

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
    readable = [*libraries.readable(), *lent]
    hidden = libraries.hidden(setup.private, lent)
    if sys.platform == "linux":
        hidden += map(str, setup.withheld)
        listable = [*libraries.import_folders(), *filter(os.path.isdir, lent)]
        paths = {"readable": readable, "hidden": hidden, "listable": listable}
        return replace(_local(setup), handout=json.dumps({"landlock": paths}).encode())
    if shutil.which(seatbelt.PROGRAM):
        hidden += map(str, _listed(setup))
        return _local(setup, wrapper=seatbelt.wrapper(str(setup.workspace), readable, hidden))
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
    folders = libraries.python_path()
    arguments = _warden(str(libraries.GUEST), str(setup.workspace), python_path=folders, **orders)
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
        _mount(libraries.GUEST, "/guest", "readonly"),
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
        cover = libraries.GUEST if path.is_dir() else Path(os.devnull)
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
