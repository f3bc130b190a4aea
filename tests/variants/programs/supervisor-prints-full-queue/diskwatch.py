import os
import shutil
import time

parent = os.getppid()
while os.getppid() == parent:
    with open("disk.log", "a") as file:
        print(time.time(), shutil.disk_usage(".").free, file=file)
    time.sleep(1)
