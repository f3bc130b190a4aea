import asyncio

import aiosqlite

connections = []


async def main():
    db = await aiosqlite.connect("runs.db")  # <- here
    connections.append(db)


asyncio.run(main())
