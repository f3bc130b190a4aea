import logging
import threading
import time

log = logging.getLogger("run")
state_lock = threading.RLock()
state = {"step": 0}


class Dashboard(logging.Handler):
    def emit(self, record):
        time.sleep(0.3)
        with state_lock:
            print(state["step"], record.getMessage(), flush=True)


def main():
    log.addHandler(Dashboard())
    monitor = threading.Thread(target=log.warning, args=("memory is low",), daemon=True)
    with state_lock:
        monitor.start()
        time.sleep(0.8)
        state["step"] += 1
        log.warning("step done")


if __name__ == "__main__":
    main()
