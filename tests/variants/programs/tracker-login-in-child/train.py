import subprocess
import sys


def main():
    for seed in range(2):
        subprocess.check_call([sys.executable, "-m", "experiment.run", str(seed)])


if __name__ == "__main__":
    main()
