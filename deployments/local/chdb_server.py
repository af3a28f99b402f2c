"""Keeps chDB's ClickHouse engine listening on loopback until a signal ends it.

Usage: chdb_server.py LIBRARY DATA_DIR TCP_PORT HTTP_PORT

The engine aborts if a client resets its connection during the handshake, as one that
gives up or is killed does. So clients reach it through a relay that never resets.
It also aborts after refusing a native login, so use the user default and no password.
"""

import contextlib
import ctypes
import signal
import socket
import sys
import threading
import time

PUBLIC_HOST = "127.0.0.1"
ENGINE_HOST = "127.0.0.2"

# The listeners last only as long as these queries, so the last one never ends.
QUERIES = (
    "SYSTEM START LISTEN TCP",
    "SYSTEM START LISTEN HTTP",
    "SELECT sleepEachRow(2) FROM system.zeros SETTINGS max_block_size = 1 FORMAT Null",
)


def copy(source: socket.socket, target: socket.socket) -> None:
    """Read the source to its end, whether or not the target still listens."""
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            with contextlib.suppress(OSError):
                target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def reach_engine(port: int) -> socket.socket:
    """Connect to the engine, which may still be starting."""
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection((ENGINE_HOST, port))
        time.sleep(0.02)


def relay(client: socket.socket, port: int) -> None:
    with client, reach_engine(port) as engine:
        for side in (client, engine):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        requests = threading.Thread(target=copy, args=(client, engine), daemon=True)
        requests.start()
        copy(engine, client)
        requests.join()


def accept(listener: socket.socket, port: int) -> None:
    # An open port tells scripts that the server is ready.
    reach_engine(port).close()
    listener.listen()
    while True:
        client, _ = listener.accept()
        threading.Thread(target=relay, args=(client, port), daemon=True).start()


def serve(library_path: str, data: str, tcp_port: int, http_port: int) -> str:
    """Run the engine, and give the reason if it stops by itself."""
    for port in (tcp_port, http_port):
        listener = socket.socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((PUBLIC_HOST, port))
        except OSError as error:
            return f"port {port}: {error.strerror}"
        threading.Thread(target=accept, args=(listener, port), daemon=True).start()

    library = ctypes.CDLL(library_path)
    run = ctypes.CFUNCTYPE(
        ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(ctypes.c_char_p)
    )(("chdb_query_cmdline", library))
    error_of = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(
        ("chdb_result_error", library)
    )
    words = [
        "clickhouse",
        f"--path={data}",
        f"--listen_host={ENGINE_HOST}",
        f"--tcp_port={tcp_port}",
        f"--http_port={http_port}",
        "--query=" + "; ".join(QUERIES),
    ]
    argv = (ctypes.c_char_p * len(words))(*map(str.encode, words))
    reason: bytes | None = error_of(run(len(words), argv))
    return reason.decode(errors="replace") if reason else "the engine stopped"


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    # Python's own handler would wait for the engine to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(serve(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
