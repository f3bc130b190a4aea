import csv
import subprocess
import threading
import time


def export(writer):
    time.sleep(7)
    writer.writerow(["step", "loss"])


tool = subprocess.Popen(["head", "-n", "1"], stdin=subprocess.PIPE, text=True, bufsize=1)
threading.Thread(target=export, args=(csv.writer(tool.stdin),)).start()
tool.wait()
