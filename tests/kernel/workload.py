"""workload.py TOPIC DIRECTORY OTHER_VIEW

Works on files in the new DIRECTORY and prints each result, for comparison with another mount's.
Then prints the tree as seen at OTHER_VIEW, the same directory through a direct mount. Each step
also states its outcome, so that two mounts cannot agree by failing alike.
"""

import contextlib
import errno
import mmap
import os
import random
import stat
import subprocess
import sys
import zlib
from typing import Any, Callable, Iterator, Sequence

MIB = 1 << 20


def succeeds(call: Callable[..., Any], *args: Any) -> None:
    print(call.__name__, repr(args)[:100], "->", call(*args))


def fails(expected: int, call: Callable[..., Any], *args: Any) -> None:
    try:
        call(*args)
    except OSError as error:
        print(call.__name__, repr(args)[:100], "->", error.strerror)
        if error.errno != expected:
            raise
    else:
        raise AssertionError(f"{call.__name__}{args} did not give {errno.errorcode[expected]}")


def write(path: str, content: bytes = b"", mode: int = 0o644) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content)


def read(path: str) -> bytes:
    """Reads from the server, not from the page cache."""
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read()


def holds(path: str, content: bytes) -> None:
    assert read(path) == content, f"{path} holds other bytes than were written"
    print(path, "holds", len(content), "bytes")


def describe(path: str) -> str:
    found = os.lstat(path)
    text = f"{stat.filemode(found.st_mode)} {found.st_nlink} {found.st_uid}:{found.st_gid}"
    if stat.S_ISLNK(found.st_mode):
        return f"{text} {zlib.crc32(os.fsencode(os.readlink(path)))}"
    if stat.S_ISREG(found.st_mode):
        checksum = zlib.crc32(read(path)) if 0 < found.st_size < 64 * MIB else 0
        return f"{text} {found.st_size} {checksum}"
    return f"{text} {found.st_rdev}"


@contextlib.contextmanager
def user(uid: int, groups: Sequence[int] = ()) -> Iterator[None]:
    os.setgroups(groups)
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups([])


def data() -> None:
    random_data = random.Random(1).randbytes(5 * MIB + 3)
    for size in (0, 1, 5, 4095, 4096, 4097, MIB - 1, MIB + 1, len(random_data)):
        write(f"size{size}", random_data[:size])
        holds(f"size{size}", random_data[:size])

    fd = os.open("direct", os.O_RDWR | os.O_CREAT | os.O_DIRECT, 0o644)
    aligned = mmap.mmap(-1, 4 * MIB)
    aligned.write(random_data[: 4 * MIB])
    assert os.pwrite(fd, aligned, 0) == 4 * MIB
    assert os.pwrite(fd, b"odd", 4099) == 3
    assert os.pread(fd, 5 * MIB, 0) == random_data[:4099] + b"odd" + random_data[4102 : 4 * MIB]
    assert os.pread(fd, 1, 4 * MIB) == b""
    os.close(fd)

    fd = os.open("appended", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    for piece in range(10):
        os.write(fd, random_data[piece * 70000 : (piece + 1) * 70000])
        os.fsync(fd)
    os.close(fd)
    holds("appended", random_data[:700000])

    fd = os.open("sparse", os.O_RDWR | os.O_CREAT | os.O_DIRECT | os.O_SYNC, 0o644)
    os.pwrite(fd, b"beyond 32 bits", 5 << 30)
    assert os.pread(fd, 100, 5 << 30) == b"beyond 32 bits"
    assert os.pread(fd, 100, 1 << 30) == bytes(100)
    os.close(fd)

    write("truncated", random_data[:10000])
    succeeds(os.truncate, "truncated", 100)
    succeeds(os.truncate, "truncated", 5000)
    holds("truncated", random_data[:100] + bytes(4900))

    with open("truncated", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[4090:4100] = b"0123456789"
    holds("truncated", random_data[:100] + bytes(3990) + b"0123456789" + bytes(900))


def names() -> None:
    succeeds(os.makedirs, "a/b/c")
    write("a/one", b"one")
    write("a/b/two", b"two")
    succeeds(os.link, "a/one", "hard")
    assert os.path.samefile("a/one", "hard")
    succeeds(os.rename, "a/one", "a/b/two")
    holds("a/b/two", b"one")
    succeeds(os.rename, "a/b", "moved")
    succeeds(os.rmdir, "moved/c")
    for name in ("n" * 255, "with space", "line\nbreak", "\u6570\u636e", "\udcff"):
        write(name, b"x")
    for length in (1, 1023, 1024, 4000, 4095):
        succeeds(os.symlink, ("abcdefg/" * 512)[:length], f"symlink{length}")
    succeeds(os.mkfifo, "fifo")
    succeeds(os.mknod, "socket", stat.S_IFSOCK | 0o600)
    succeeds(os.mknod, "char", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    succeeds(os.mknod, "block", stat.S_IFBLK | 0o600, os.makedev(7, 200))
    os.close(os.open("exclusive", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640))

    write("unlinked", b"still here")
    fd = os.open("unlinked", os.O_RDONLY | os.O_DIRECT)
    succeeds(os.unlink, "unlinked")
    assert os.read(fd, 100) == b"still here"
    os.close(fd)


def attributes() -> None:
    write("file", b"x")
    for mode in (0, 0o4755, 0o640):
        os.chmod("file", mode)
        assert stat.S_IMODE(os.stat("file").st_mode) == mode
    succeeds(os.chown, "file", 1234, 4_000_000_000)
    os.utime("file", ns=(1_000_000_000_123_456_789, 1_500_000_000_987_654_321))
    assert os.stat("file").st_mtime_ns == 1_500_000_000_987_654_321
    succeeds(os.pathconf, ".", "PC_NAME_MAX")
    space = os.statvfs(".")
    assert space.f_blocks > 0
    print("size", space.f_blocks * space.f_frsize // (16 * MIB), "files", space.f_files)


def listings() -> None:
    made = {f"{number:04}".ljust(4 + number % 252, "x") for number in range(1000)}
    for name in made:
        os.mknod(name)
    assert sorted(os.listdir()) == sorted(made)
    removed = []
    with os.scandir() as entries:
        for index, entry in enumerate(entries):
            assert entry.is_file()
            if index % 4 == 0:
                os.unlink(entry.name)
                removed.append(entry.name)
    assert len(removed) == 250
    assert sorted(os.listdir()) == sorted(made.difference(removed))
    # The order of a listing, and so what is left, differs from one directory to the next.
    for name in removed:
        os.mknod(name)


def errors() -> None:
    os.makedirs("full/inner")
    os.mkdir("empty")
    write("file")
    os.symlink("loop", "loop")
    fails(errno.ENOENT, os.stat, "absent")
    fails(errno.ENOENT, os.unlink, "absent")
    fails(errno.ENOENT, os.rename, "absent", "other")
    fails(errno.EEXIST, os.mkdir, "full")
    fails(errno.EEXIST, os.link, "file", "loop")
    fails(errno.EEXIST, os.open, "file", os.O_CREAT | os.O_EXCL)
    fails(errno.ENOTEMPTY, os.rmdir, "full")
    fails(errno.ENOTEMPTY, os.rename, "empty", "full")
    fails(errno.ENOTDIR, os.rmdir, "file")
    fails(errno.EISDIR, os.unlink, "empty")
    fails(errno.ENAMETOOLONG, os.mkdir, "n" * 256)
    fails(errno.ELOOP, read, "loop")


def users() -> None:
    sixteen = range(2001, 2017)
    os.chmod(".", 0o1777)
    os.mkdir("private", 0o700)
    write("private/file", b"root's")
    write("shared", b"the last group's", 0o660)
    os.chown("shared", 0, sixteen[-1])
    with user(1001, sixteen):
        holds("shared", b"the last group's")
        write("shared", b"rewritten")
        write("mine", b"1001's", 0o600)
        succeeds(os.chown, "mine", -1, sixteen[-1])
        fails(errno.EPERM, os.chown, "mine", 1002, -1)
        fails(errno.EACCES, read, "private/file")
    with user(1002, sixteen[:-1]):
        fails(errno.EACCES, read, "shared")
        fails(errno.EACCES, read, "mine")
        fails(errno.EACCES, os.listdir, "private")
        fails(errno.EPERM, os.chmod, "mine", 0o666)
        succeeds(os.mkdir, "theirs")
    assert os.stat("mine").st_uid == 1001
    assert os.stat("theirs").st_uid == 1002


def tool(*words: str, status: int | None = 0) -> str:
    """Runs a program and prints its output, without the times and sizes of `ls -l`."""
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    text = done.stdout
    if words[0] == "ls":
        text = "".join(f"{line[:11]} {line.split()[-1]}\n" for line in text.splitlines()[1:])
    print(" ".join(words)[:100], "->", done.returncode, text[:1000], zlib.crc32(text.encode()))
    assert status in (None, done.returncode), text
    return text


def acl_of(path: str) -> list[str]:
    return tool("getfacl", "-cnE", path).split()


def has_mode(path: str, mode: int) -> None:
    assert stat.S_IMODE(os.stat(path).st_mode) == mode, describe(path)


def make_under_umask(directory: str) -> None:
    os.umask(0o077)
    write(f"{directory}/file", b"x", 0o666)
    os.close(os.open(f"{directory}/exclusive", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
    os.mkdir(f"{directory}/directory")
    os.mkfifo(f"{directory}/fifo")
    os.umask(0)


def umask_applies(directory: str) -> None:
    os.mkdir(directory)
    make_under_umask(directory)
    for name, mode in (
        ("file", 0o600),
        ("exclusive", 0o600),
        ("directory", 0o700),
        ("fifo", 0o600),
    ):
        has_mode(f"{directory}/{name}", mode)


def named_users() -> None:
    write("file", b"secret", 0o600)
    for change, allowed in (
        (("chmod", "600"), False),
        (("setfacl", "-m", "u:1001:r"), True),
        (("setfacl", "-n", "-m", "u:1001:-"), False),  # the mode stays as it is
        (("setfacl", "-x", "u:1001", "-m", "g:2001:r"), True),
        (("chmod", "g-r"), False),  # which is the mask
        (("chmod", "g+r"), True),
        (("setfacl", "-b"), False),
    ):
        tool(*change, "file")
        acl_of("file")
        with user(1001, [2001]):
            if allowed:
                holds("file", b"secret")
            else:
                fails(errno.EACCES, read, "file")
    tool("setfacl", "-m", "u:1001:rw", "file")
    acl = os.getxattr("file", "system.posix_acl_access")
    with user(1001):
        write("file", b"rewritten")
        fails(errno.EPERM, os.setxattr, "file", "system.posix_acl_access", acl)


def acls() -> None:
    named_users()
    umask_applies("plain")

    os.mkdir("shared")
    tool("setfacl", "-m", "u:1001:rx,d:u:1001:rwx,d:o::-", "shared")
    make_under_umask("shared")
    has_mode("shared/file", 0o660)
    assert "user:1001:rwx" in acl_of("shared/exclusive")
    assert "default:user:1001:rwx" in acl_of("shared/directory")
    with user(1001):
        write("shared/directory/theirs")
    assert tool("ls", "-l", "shared").count("+") == 4
    tool("cp", "-a", "shared", "copy")
    for name in ("", "/file", "/directory"):
        assert acl_of("copy" + name) == acl_of("shared" + name)
    tool("setfacl", "-k", "shared")
    umask_applies("shared/later")

    # The first fits a block of ext4, and no page on the wire. The NAS has no room for the second.
    os.mkdir("long")
    tool("setfacl", "-m", ",".join(f"u:{uid}:r,d:g:{uid}:r" for uid in range(240)), "long")
    assert len(acl_of("long")) == 2 * 244
    many = ",".join(f"u:{uid}:r,d:g:{uid}:r" for uid in range(1020))
    tool("setfacl", "-m", many, "long", status=1)


def no_acls() -> None:
    """For a NAS that does not serve NFSACL."""
    umask_applies("plain")
    assert "not supported" in tool("setfacl", "-m", "u:1001:r", "plain/file", status=1)
    assert "not supported" in tool("setfacl", "-m", "d:u:1001:r", "plain", status=1)
    assert acl_of("plain/file") == ["user::rw-", "group::---", "other::---"]
    assert "+" not in tool("ls", "-l", "plain")
    tool("cp", "-a", "plain", "copy")
    has_mode("copy/file", 0o600)


def unstored_acls() -> None:
    """For a NAS that serves NFSACL and stores no ACL. Ganesha 4.3 fails these changes with EIO."""
    umask_applies("plain")
    assert "+" not in tool("ls", "-l", "plain")
    tool("setfacl", "-m", "u:1001:r", "plain/file", status=None)
    tool("setfacl", "-m", "u:1001:r,d:u:1001:r", "plain/directory", status=None)
    assert acl_of("plain/file")[0] == "user::rw-"
    assert acl_of("plain/directory")[0] == "user::rwx"
    tool("cp", "-a", "plain/file", "copy", status=None)
    holds("copy", b"x")


def stored_acls(path: str) -> list[int]:
    return [zlib.crc32(os.getxattr(path, name)) for name in sorted(os.listxattr(path))]


def print_tree(top: str, with_acls: bool) -> None:
    os.chdir(top)
    for directory, directories, files in os.walk("."):
        directories.sort()
        for name in sorted(directories + files):
            # An unlinked file that was open goes away in the background.
            if not name.startswith(".nfs"):
                path = os.path.join(directory, name)
                print(ascii(path), describe(path), *(stored_acls(path) if with_acls else ()))


def main(topic: str, directory: str, other_view: str) -> None:
    runs = (data, names, attributes, listings, errors, users, acls, no_acls, unstored_acls)
    topics = {run.__name__: run for run in runs}
    os.umask(0)
    os.mkdir(directory, 0o755)
    os.chdir(directory)
    topics[topic]()
    with open("/proc/sys/vm/drop_caches", "w", encoding="ascii") as control:
        control.write("2")
    print_tree(directory, "acls" in topic)
    print_tree(other_view, "acls" in topic)


if __name__ == "__main__":
    main(*sys.argv[1:])
