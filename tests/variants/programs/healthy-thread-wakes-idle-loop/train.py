import asyncio
import threading
import time


def device(notify, resolve):
    time.sleep(7)
    notify(resolve, "frame")


async def main():
    loop = asyncio.get_running_loop()
    frame = loop.create_future()
    threading.Thread(target=device, args=(loop.call_soon_threadsafe, frame.set_result)).start()
    print(await frame)


asyncio.run(main())
