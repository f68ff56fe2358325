"""The native backend's boundaries, each tried on a target that the test made."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import lilith
from lilith.cli.checkup import self_test
from tests.support.sandbox import needs_landlock, new_kernel, run, value

pytestmark = needs_landlock
IMPORTS = "import ctypes, fcntl, mmap, os, resource, shutil, signal, socket, subprocess, sys"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with new_kernel(tmp_path_factory.mktemp("native")) as kernel:
        yield kernel


async def refused(kernel, code):
    failure = (await run(kernel, f"{IMPORTS}\n{code}")).failure
    return any(word in failure for word in ("[Errno", "CalledProcessError"))


@pytest.mark.parametrize(
    "code",
    [
        "open(target).read()",
        "open(target, 'a')",
        "open(target + '.new', 'w')",
        "os.listdir(os.path.dirname(target))",
        "os.remove(target)",
        "os.rename(target, 'taken')",
        "os.link(target, 'hard')",
        "os.truncate(target, 0)",
        "os.open(target, os.O_RDONLY | os.O_TRUNC)",
        "os.chmod(target, 0o777)",
        "os.chmod(os.path.relpath(target), 0o777)",
        "os.chmod(f'/proc/self/fd/{os.open(target, os.O_PATH)}', 0o777)",
        "os.chmod('secret', 0o777, dir_fd=os.open(os.path.dirname(target), os.O_PATH))",
        "os.chown(target, os.getuid(), os.getgid())",
        "os.utime(target, (1, 1))",
        "os.setxattr(target, 'user.note', b'x')",
        "open(link).read()",
        "os.chmod(link, 0o777)",
        "os.utime(link, (1, 1))",
        "subprocess.run(['cat', target], check=True)",
        "subprocess.run(['chmod', '777', target], check=True)",
    ],
)
async def test_an_outside_file_is_out_of_reach(kernel, tmp_path, code):
    target = tmp_path / "secret"
    target.write_text("canary")
    before = target.stat()
    link = kernel.setup.workspace / tmp_path.name
    link.symlink_to(target)
    assert await refused(kernel, f"target, link = {str(target)!r}, {link.name!r}\n{code}")
    assert target.stat().st_ctime_ns == before.st_ctime_ns
    assert os.listdir(tmp_path) == ["secret"]


async def test_a_links_own_times_change_and_its_targets_do_not(kernel, tmp_path):
    (kernel.setup.workspace / "out").symlink_to(tmp_path)
    code = "import os; os.utime('out', (1, 1), follow_symlinks=False); os.lstat('out').st_mtime"
    assert await value(kernel, code) == "1.0"
    assert tmp_path.stat().st_mtime > 1


async def test_a_library_is_read_only_and_private_paths_in_it_stay_hidden(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    (folder / "home").mkdir(parents=True)
    for name in ("extra.py", ".env", "home/journal"):
        (folder / name).write_text("answer = 42")
    (folder / "alias").symlink_to(folder / ".env")
    monkeypatch.syspath_prepend(folder)
    with new_kernel(tmp_path, private=[folder / ".env", folder / "home"]) as kernel:
        assert await value(kernel, "import extra; extra.answer") == "42"
        for name in (".env", "alias", "home/journal"):
            assert await refused(kernel, f"open({str(folder / name)!r})")
        for code in ("os.fchmod(fd, 0o777)", "os.utime(fd)", "fcntl.ioctl(fd, 0x40086602, b'0')"):
            assert await refused(kernel, f"fd = os.open(extra.__file__, os.O_RDONLY); {code}")


async def test_the_checkout_is_hidden(kernel):
    if not (project := Path(lilith.__file__).parents[1] / "pyproject.toml").exists():
        pytest.skip("Lilith does not run from a checkout")
    assert await refused(kernel, f"open({str(project)!r})")


async def test_there_is_no_network(kernel, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(path)
        for code in (
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect({path!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {path!r})",
        ):
            assert await refused(kernel, code), code


async def test_another_process_is_out_of_reach(kernel):
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as other:
        for code in (
            "os.kill(pid, signal.SIGTERM)",
            "os.killpg(pid, signal.SIGTERM)",
            "os.kill(os.getppid(), 0)",
            "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
            "open(f'/proc/{pid}/environ')",
            "open(f'/proc/{pid}/cmdline')",
            "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))",
            "os.setpriority(os.PRIO_PROCESS, pid, 19)",
            "os.sched_setaffinity(pid, {0})",
        ):
            assert await refused(kernel, f"pid = {other.pid}; {code}"), code
        assert await value(kernel, f"ctypes.CDLL(None).ptrace(0x4206, {other.pid}, 0, 0)") == "-1"
        assert other.poll() is None
        other.communicate(b"\n")


@pytest.mark.parametrize(
    "call",
    [
        "syscall(425, 1, bytes(120))",
        "shmget(0, 0, 0)",
        "unshare(0)",
        "syscall(452, -1, 0)",
        "syscall(424, -1, 0)",
    ],
)
async def test_calls_that_are_not_listed_do_not_exist(kernel, call):
    """By number: io_uring_setup, fchmodat2 and pidfd_send_signal."""
    code = f"import ctypes, errno; ctypes.CDLL(None, use_errno=True).{call}"
    assert await value(kernel, f"{code}; ctypes.get_errno() == errno.ENOSYS") == "True"


async def test_no_capability_is_left(kernel):
    assert await refused(kernel, "os.close(os.open('locked', os.O_CREAT, 0)); open('locked')")


@pytest.mark.parametrize("backend", ["native", "process"])
async def test_the_environment_holds_no_key(tmp_path, monkeypatch, backend):
    monkeypatch.setenv("OPENAI_API_KEY", "canary")
    with new_kernel(tmp_path, backend) as kernel:
        assert "canary" not in await value(kernel, "import os; dict(os.environ)")


ORDINARY = {
    "import pandas, io; int(pandas.read_html(io.StringIO('<table><tr><td>7</table>'))[0][0][0])": 7,
    "import pandas; pandas.DataFrame({'a': [7]}).to_excel('a.xlsx'); "
    "int(pandas.read_excel('a.xlsx').a[0])": 7,
    "import pypdf, PIL.Image, bs4, trafilatura; 7": 7,
    "import asyncio; asyncio.run(asyncio.to_thread(int, '7'))": 7,
    "import subprocess; int(subprocess.getoutput('timeout 0.05 sleep 9; echo $? | cat'))": 124,
    "import subprocess; p = subprocess.Popen(['sleep', '9']); p.kill(); p.wait()": -9,
    "import multiprocessing\ndef twice(x): return 2 * x\n"
    "with multiprocessing.Pool(2) as pool: total = sum(pool.map(twice, [1, 2]))\ntotal": 6,
    "import concurrent.futures as f\nwith f.ProcessPoolExecutor(2) as p: r = p.submit(abs, -7)\n"
    "r.result() + __import__('multiprocessing').Value('i', 1).value": 8,
    "import os, shutil, tempfile; file = tempfile.mkstemp()[1]; os.chmod(file, 0o750); "
    "os.utime(file, (5, 5)); s = os.stat(shutil.copy2(file, 'c')); s.st_mode % 512 + s.st_mtime": (
        0o750 + 5.0
    ),
    "import sqlite3; db = sqlite3.connect('a.db'); db.execute('pragma journal_mode=wal'); "
    "db.execute('create table t as select 7'); db.execute('select * from t').fetchone()[0]": 7,
    "import os, shutil; os.makedirs('d/e'); open('d/e/f', 'w').close()\n"
    "for kind in 'zip', 'tar': shutil.unpack_archive(shutil.make_archive('p', kind, 'd'), kind)\n"
    "os.rename('zip/e/f', 'tar/e/g'); len(os.listdir('tar/e'))": 2,
    "import datetime, zoneinfo; "
    "datetime.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo('Asia/Tokyo')).utcoffset().seconds": (
        9 * 3600
    ),
}


@pytest.mark.parametrize("code", ORDINARY, ids=lambda code: code[7:30])
async def test_ordinary_code_works(kernel, code):
    assert (await value(kernel, code)).splitlines()[-1] == str(ORDINARY[code])


def test_the_self_test_tells_confinement_from_none():
    confined, bare = self_test("auto", "no-such-image"), self_test("process", "")
    assert (confined.backend, confined.ok) == ("native", True)
    assert not bare.ok
    assert "read outside files" in bare.detail and "use the network" in bare.detail


async def test_importing_the_page_reader_says_nothing_of_proxies(kernel):
    assert await value(kernel, "import trafilatura; 7") == "7"
