import subprocess


def main():
    done = subprocess.run("echo staging; sleep 8; echo staged", shell=True, capture_output=True, text=True)
    print(done.stdout)


if __name__ == "__main__":
    main()
