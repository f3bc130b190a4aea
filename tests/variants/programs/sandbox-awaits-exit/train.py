import asyncio
import sys


async def run_candidate(code):
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", code, stdout=asyncio.subprocess.PIPE)
    await child.wait()
    return len(await child.stdout.read())


def main():
    for code in ["print(1)", "print('ab' * 900000)"]:
        print(asyncio.run(run_candidate(code)), flush=True)


if __name__ == "__main__":
    main()
