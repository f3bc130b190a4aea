import http.client
import subprocess
import sys


def main():
    mirror = subprocess.Popen([sys.executable, "mirror.py"], stdout=subprocess.PIPE)
    connection = http.client.HTTPConnection("127.0.0.1", int(mirror.stdout.readline()))
    connection.request("GET", "/scenes.zip")
    response = connection.getresponse()
    with open("scenes.zip", "wb") as out:
        while chunk := response.read(16384):
            out.write(chunk)
    mirror.kill()
    mirror.wait()


if __name__ == "__main__":
    main()
