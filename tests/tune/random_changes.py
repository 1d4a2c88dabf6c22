"""`plant SEED` makes a tree here. `change SEED` works on it at random, and prints each result."""

import errno
import os
import random
import stat
import sys

TOP = os.getcwd()
NAMES = "abcd"
chance = random.Random(" ".join(sys.argv[1:]))


def plant(folder, depth):
    for name in NAMES:
        path = f"{folder}/{name}"
        kind = chance.random() if depth else 0
        if kind < 0.45 and depth < 3:
            os.mkdir(path)
            plant(path, depth + 1)
        elif kind < 0.75:
            write(path, "w")
        elif kind < 0.85:
            link(path)


def any_path():
    """No ".." comes first or in a link, so nothing leads out of the tree."""
    path = "/".join(chance.choices(NAMES, k=chance.choice([1, 2, 2, 2, 3, 3, 4])))
    start = chance.choice(["", "./", f"{TOP}/", f"{TOP}/", f"{TOP}/"])
    return start + path + chance.choice([""] * 20 + ["/", "/.", "/../a"])


def write(path, mode):
    with open(path, mode) as file:
        file.write(str(chance.randrange(1000)))


def read(path):
    with open(path) as file:
        return file.read()


def link(path):
    os.symlink(chance.choice(["", f"{TOP}/"]) + "/".join(chance.choices(NAMES, k=2)), path)


def describe(status):
    is_file = stat.S_ISREG(status.st_mode)
    return oct(status.st_mode), is_file and (status.st_size, status.st_nlink, status.st_mtime == 5)


def listing(path):
    return sorted(
        (x.name, x.is_symlink(), x.is_dir(follow_symlinks=False)) for x in os.scandir(path)
    )


def with_descriptor(path, action):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return action(descriptor)
    finally:
        os.close(descriptor)


OPERATIONS = {
    "write": lambda x: write(x, chance.choice(["w", "a", "x", "r+"])),
    "read": read,
    "list": listing,
    "stat": lambda x: describe(os.stat(x)),
    "lstat": lambda x: describe(os.lstat(x)),
    "readlink": os.readlink,
    "mkdir": os.mkdir,
    "rmdir": os.rmdir,
    "unlink": os.unlink,
    "symlink": link,
    "rename": lambda x: os.rename(x, any_path()),
    "link": lambda x: os.link(x, any_path(), follow_symlinks=False),
    "truncate": lambda x: os.truncate(x, chance.randrange(3)),
    "chmod": lambda x: os.chmod(x, chance.choice([0o700, 0o750])),
    "utime": lambda x: os.utime(x, (5, 5)),
    "fchmod": lambda x: with_descriptor(x, lambda file: os.fchmod(file, 0o711)),
    "unlinkat": lambda x: with_descriptor(x, lambda folder: os.unlink("a", dir_fd=folder)),
    "chdir": os.chdir,
    "getcwd": lambda _: os.getcwd(),
}


def change():
    for step in range(1500):
        name, path = chance.choice(list(OPERATIONS)), any_path()
        try:
            result = f"gave {OPERATIONS[name](path)!r}"
        except OSError as error:
            result = errno.errorcode[error.errno]
        print(f"{name} {path} {result}".replace(TOP, ""))
        if step % 20 == 0:
            os.chdir(TOP)
    for folder, folders, files in os.walk(TOP):
        folders.sort()
        for path in sorted(f"{folder}/{name}" for name in folders + files):
            print(path.replace(TOP, ""), describe(os.lstat(path)))


if sys.argv[1] == "plant":
    plant(TOP, 0)
else:
    change()
