"""A program in the sandbox reaches its own servers, and no others."""

import select
import socket

import pytest
from sandboxed import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_the_program_reaches_its_own_servers(project):
    project.temporary /= "long" * 30
    project.temporary.mkdir()
    script = """
        import os, socket, stat
        def talk(family, address):
            server = socket.socket(family); server.bind(address); server.listen()
            client = socket.socket(family); client.connect(server.getsockname())
            client.send(b"x"); assert server.accept()[0].recv(1) == b"x"
            return client.getpeername()
        talk(socket.AF_INET, ("127.0.0.1", 0))
        talk(socket.AF_UNIX, f"\\0own-{os.getpid()}")
        assert talk(socket.AF_UNIX, "s" * 107) == "s" * 107
        assert stat.S_ISSOCK(os.stat("s" * 107).st_mode)

        server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); server.bind("data/log")
        os.rename("data", "moved")
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"line", "moved/log")
        print(server.recv(9).decode())
    """
    assert project.python(script) == "line\n"


@pytest.mark.parametrize("has_network", [False, True])
@pytest.mark.parametrize(
    ("family", "kind", "address"),
    [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, "project/server"),
        (socket.AF_UNIX, socket.SOCK_STREAM, ""),
    ],
    ids=["tcp", "udp", "path", "abstract"],
)
def test_older_servers_are_reached_only_with_a_network(project, family, kind, address, has_network):
    with socket.socket(family, kind) as server:
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen()
        attempt = "connect(" if kind == socket.SOCK_STREAM else "sendto(b'', "
        script = f"""
            import os, socket
            os.chdir("..")
            try:
                socket.socket({family:d}, {kind:d}).{attempt}{server.getsockname()!r})
            except ConnectionRefusedError:
                print("refused")
        """
        flags = ["--network"] if has_network else []
        output = project.python(script, flags=flags, refused=not has_network)
        assert output == ("" if has_network else "refused\n")
        assert bool(select.select([server], [], [], 60 if has_network else 0)[0]) == has_network
