import subprocess


def encode(name):
    done = subprocess.run(["sh", "encode.sh", name], capture_output=True, process_group=0)
    return done.stdout


def main():
    for name in ["a.png", "b.png", "c.gif"]:
        print(encode(name), flush=True)


if __name__ == "__main__":
    main()
