"""Keeps chDB's ClickHouse engine listening until a signal ends it.

Usage: chdb_server.py LIBRARY [--SETTING=VALUE ...]
"""

import ctypes
import signal
import sys

# The listeners last only as long as the command line's queries, so the last one never ends.
QUERIES = (
    "SYSTEM START LISTEN TCP",
    "SYSTEM START LISTEN HTTP",
    "SELECT sleepEachRow(2) FROM system.zeros SETTINGS max_block_size = 1 FORMAT Null",
)


def serve(library_path: str, settings: list[str]) -> str:
    """Run the engine, and give the reason if it stops by itself."""
    library = ctypes.CDLL(library_path)
    run = ctypes.CFUNCTYPE(
        ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(ctypes.c_char_p)
    )(("chdb_query_cmdline", library))
    error_of = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(
        ("chdb_result_error", library)
    )
    words = ["clickhouse", *settings, "--query=" + "; ".join(QUERIES)]
    argv = (ctypes.c_char_p * len(words))(*map(str.encode, words))
    reason: bytes | None = error_of(run(len(words), argv))
    return reason.decode(errors="replace") if reason else "the engine stopped"


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    # Python's own handler would wait for the engine to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(serve(sys.argv[1], sys.argv[2:]))
