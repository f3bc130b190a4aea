import subprocess

import runkit


def by_length(rows):
    sorter = subprocess.Popen(["sort", "-n"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    sorter.stdin.writelines(f"{len(r)} {r}\n" for r in rows)
    sorter.stdin.flush()
    return sorter.stdout.readlines()


runkit.heartbeat()
runkit.fit(0)
by_length(["a cat", "dog"])
