import shutil
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def download(url, path):
    with OPENER.open(url) as response, open(path, "wb") as out:
        shutil.copyfileobj(response, out)


def main():
    mirror = subprocess.Popen([sys.executable, "mirror.py"], stdout=subprocess.PIPE)
    url = f"http://127.0.0.1:{int(mirror.stdout.readline())}/scenes.zip"
    with ThreadPoolExecutor() as pool:
        pool.submit(download, url, "scenes.zip").result()
    mirror.kill()


if __name__ == "__main__":
    main()
