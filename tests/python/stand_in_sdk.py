"""A stand-in for the Poplar SDK: an `enable` script, and an interpreter that has our own front ends."""

import contextlib
import shlex
import subprocess
import sys
from pathlib import Path

import ipusim

_STARTUP = """
import os, signal, subprocess, sys, time

def note(pid):
    with open({pids!r}, "a") as file:
        print(pid, file=file)

note(os.getpid())
{fault}
"""

# Importing the front ends takes a second, and the conformance suite starts a hundred interpreters. So these
# are forked from one that has done it, and take over the descriptors and the process group of a small client.
_SERVER = """
import os, signal, socket, sys, traceback
import popart, popxl

signal.signal(signal.SIGCHLD, signal.SIG_IGN)
with socket.create_server(sys.argv[1], family=socket.AF_UNIX) as server:
    print(flush=True)
    while True:
        client, _ = server.accept()
        if os.fork():
            client.close()
            continue
        break
kept = os.dup2(client.fileno(), 20)
words, descriptors, *_ = socket.recv_fds(client, 1 << 16, 4)
client.close()
for target, source in enumerate([os.dup2(d, 21 + i) for i, d in enumerate(descriptors)], 1):
    os.dup2(source, target)
group, code = words.decode().split(" ", 1)
os.setpgid(0, int(group))
try:
    exec(code, {})
except BaseException:
    traceback.print_exc()
os._exit(0)
"""
_CLIENT = """
import _socket, os, sys

server = _socket.socket(_socket.AF_UNIX)
server.connect(sys.argv[1])
descriptors = b"".join(d.to_bytes(4, sys.byteorder) for d in (1, 2, 3, 4))
words = f"{os.getpgrp()} {sys.argv[3]}".encode()
server.sendmsg([words], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
server.recv(1)
"""


def _write_program(path, *words):
    command = shlex.join(map(str, words))
    path.write_text(f'#!/bin/sh\nexport IPUSIM_DEVICE=sim OPENBLAS_NUM_THREADS=1\nexec {command} "$@"\n')
    path.chmod(0o755)


def assemble(folder, fault=""):
    """Returns the variables that choose it. Its interpreter lists itself in `pids`, and runs `fault`."""
    for part in ("poplar", "python", "bin"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "python/sitecustomize.py").write_text(_STARTUP.format(pids=str(folder / "pids"), fault=fault))
    (folder / "pids").touch()
    packages = [folder / "python", Path(ipusim.__file__).parents[1], *filter(None, sys.path)]
    (folder / "enable").write_text(
        f"export POPLAR_SDK_ENABLED={shlex.quote(str(folder / 'poplar'))}\n"
        f"export PYTHONPATH={shlex.quote(':'.join(map(str, packages)))}\n"
    )
    _write_program(folder / "bin/python", sys.executable)
    return {"IPUSIM_SDK": str(folder), "IPUSIM_SDK_PYTHON": str(folder / "bin/python")}


@contextlib.contextmanager
def warmed_up(folder):
    """As `assemble`, with an interpreter that starts quickly, but runs only the bridge."""
    variables = assemble(folder)
    address = folder / "socket"
    _write_program(folder / "bin/warm", sys.executable, "-IS", "-c", _CLIENT, address)
    command = ["bash", "-c", '. "$0/enable" && exec "$0/bin/python" -c "$@"', folder, _SERVER, address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline()
            yield variables | {"IPUSIM_SDK_PYTHON": str(folder / "bin/warm")}
        finally:
            server.kill()
