"""Where the interpreter's and the system's libraries lie: all that code may read outside."""

import glob
import mimetypes
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from lilith.core.lending import Folder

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


def readable() -> list[str]:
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


def hidden(private: Iterable[Path], lent: Iterable[str] = ()) -> list[str]:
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
