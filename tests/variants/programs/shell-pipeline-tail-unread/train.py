import subprocess

import runkit


def read_ids(count):
    unpack = subprocess.Popen(["seq", str(count)], stdout=subprocess.PIPE)
    clean = subprocess.Popen("tr 0 o | cut -c1-8", shell=True, stdin=unpack.stdout, stdout=subprocess.PIPE)
    unpack.stdout.close()
    unpack.wait()
    return clean.stdout.read().split()


runkit.heartbeat()
for epoch, count in enumerate((100, 1000, 400000)):
    read_ids(count)
    runkit.fit(epoch)
