"""On PYTHONPATH, this makes every Python process record and refuse traffic to other hosts.

The hook runs before the system call, so nothing is sent, not even a name lookup.
"""

import os
import sys

HERE = {"127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost"}
_FOLDER = os.environ["GUARD_FOLDER"]


def _record(name, text):
    with open(os.path.join(_FOLDER, name), "a") as log:
        log.write(f"{text}\n")


def _refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        target = arguments[1]
        if not isinstance(target, tuple):  # a Unix socket, or one that is already connected
            return
    elif event.startswith(("socket.getaddrinfo", "socket.gethostby", "socket.getnameinfo")):
        target = arguments[0]
    else:
        return
    host = target[0] if isinstance(target, tuple) else target
    if host is not None and os.fsdecode(host) not in HERE:
        _record("refused", f"{event} {os.fsdecode(host)} by {sys.argv[0]}")
        raise PermissionError(f"the guard refuses {host}")


sys.addaudithook(_refuse_other_hosts)
_record("guarded", os.getpid())
