"""Hangs that look like a shared connection or an ignored SIGTERM, and are plain waits on a socket."""

import pytest

from tests.support.packages import Watched, is_at_rest

START = """
    import multiprocessing, socket
    context = multiprocessing.get_context("fork")
    server = socket.create_server(("127.0.0.1", 0))
    connections = [socket.create_connection(server.getsockname()) for _ in range(2)]
    accepted = [server.accept()[0] for _ in connections]
    for one in accepted:
        threading.Thread(target=one.recv, args=(1,), daemon=True).start()
"""
ONE_CONNECTION_EACH = """
    def ask(connection):
        ready()
        connection.recv(1)
    children = [context.Process(target=ask, args=(one,)) for one in connections]
    for child in children: child.start()
    for child in children: child.join()
"""
STUCK_IN_CLEAN_UP = """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    def work():
        try:
            started.set()
            while True: time.sleep(0.01)
        finally:
            ready()
            connections[0].recv(1)
    started = context.Event()
    child = context.Process(target=work)
    child.start(), started.wait()
    child.terminate()
    child.join()
"""


@pytest.mark.parametrize("code", [ONE_CONNECTION_EACH, STUCK_IN_CLEAN_UP], ids=["one each", "obeyed"])
def test_it_is_blocked_io(jobs, code):
    assert Watched(jobs, START + code).report(is_at_rest).findings[0].rule == "blocked-io"
