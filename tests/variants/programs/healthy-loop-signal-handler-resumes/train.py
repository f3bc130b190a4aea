import asyncio
import os
import signal
from pathlib import Path


async def main():
    reload = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload.set)
    Path("pid.tmp").write_text(str(os.getpid()))
    os.replace("pid.tmp", "pid")
    await reload.wait()


asyncio.run(main())
