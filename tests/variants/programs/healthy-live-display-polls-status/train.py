import io
import threading
import time

from rich.console import Console
from rich.live import Live

granted = threading.Event()
due = time.monotonic() + 7


def status():
    if time.monotonic() < due:
        return "waiting for an allocation"
    granted.set()
    return "granted"


with Live(get_renderable=status, console=Console(file=io.StringIO(), force_terminal=True), refresh_per_second=1):
    granted.wait()
