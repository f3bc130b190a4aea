"""What threads and signal handlers can reach, and which locks they hold, read from real processes."""

import textwrap

import pytest

from tests.support.probed import PYTHONS, Probed
from tests.support.sampling import settled

each_python = pytest.mark.parametrize("python", PYTHONS)

SETUP = """
import collections, contextlib, functools, json, logging, multiprocessing, queue, socket
gate, other = threading.Event(), queue.Queue()
print(id(gate), flush=True)
def nap(): time.sleep(500)
def start(target, *args, name): threading.Thread(target=target, args=args, name=name, daemon=True).start()
def opens(): gate.set()
class Box:
    __slots__ = ("inside",)
    def __init__(self, inside): self.inside = inside
class Opener:
    def __enter__(self): pass
    def __exit__(self, *_): gate.set()
class Private:
    def __init__(self): self.__event = gate
    def open(self): self.__event.set()
def closure(event):
    return lambda: event.set()
callback, bound, partial, private = closure(gate), gate.set, functools.partial(opens), Private()
nested = {"a": [(Box(collections.deque([{gate}])),)]}
log = logging.getLogger("run"); log.addHandler(logging.StreamHandler())
class Alert(logging.Handler):
    def emit(self, record): gate.set()
alerts = logging.getLogger("alerts"); alerts.addHandler(Alert())
pending, simple, shared = [[gate]], queue.SimpleQueue(), multiprocessing.get_context("fork").Queue()
"""
CANNOT = {
    "prints": "print(os.getloadavg(), time.time())",
    "logs": "log.info(json.dumps({'a': 1}))",
    "own_queue": "other.put(1)",
    "only_asks": "print(gate.is_set())",
    "empty_simple_queue": "simple.get()",
}
CAN = {
    "directly": "gate.set()",
    "helper": "opens()",
    "closure": "callback()",
    "bound_method": "bound()",
    "partial": "partial()",
    "containers": "nested['a'][0][0].inside[0].pop().set()",
    "special_method": "with Opener(): pass",
    "private_name": "private.open()",
    "log_handler": "alerts.error('x')",
    "new_thread": "threading.Timer(1, opens).start()",
}
UNKNOWN = {
    "kills": "os.kill(1, 0)",
    "reflects": "getattr(gate, 'se' + 't')()",
    "evaluates": "eval('1')",
    "imports": "import ctypes",
    "other_threads": "threading.enumerate()",
    "runs_a_program": "subprocess.run(['true'])",
    "unpickles": "shared.get()",
}


def program(*parts):
    return SETUP + "\n".join(map(textwrap.dedent, parts)) + "\nready(); nap()\n"


@each_python
def test_a_thread_reaches_what_its_code_can_get_at_and_gives_up_at_what_it_cannot_read(jobs, python):
    bodies = CANNOT | CAN | UNKNOWN
    threads = [
        f"def thread_{name}():\n    nap()\n    {body}\nstart(thread_{name}, name={name!r})"
        for name, body in bodies.items()
    ]
    loop = """
        def iterates():
            for event in pending.pop():
                nap()
                event.set()
        start(iterates, name="iterator")
    """
    probed, found = Probed(jobs), {}
    # Threads may hand each other objects, so those that cannot are checked in a process without the others.
    for group in (threads[: len(CANNOT)], [*threads[len(CANNOT) :], loop]):
        probed.start(program(*group), python)
        graph, gate = settled(probed), f"object:{probed.job.out.strip()}"
        found |= {n.thread.name: n.thread.reach and gate in n.thread.reach.resources for n in graph.index.live[1:]}
        probed.job.kill()
        next(jobs.folder.glob("ready.*")).unlink()

    assert found == dict.fromkeys(CANNOT, False) | dict.fromkeys([*CAN, "iterator"], True) | dict.fromkeys(UNKNOWN)


@each_python
def test_what_only_the_inner_of_two_loops_holds_is_reached(jobs, python):
    code = """
        stock = [[None, gate]]
        def nests():
            for _ in [0]:
                for event in stock.pop():
                    nap()
                    event.set()
        start(nests, name="nests")
    """
    probed = Probed(jobs)
    probed.start(program(code), python)

    nests = next(node for node in settled(probed).index.live if node.thread.name == "nests")

    assert f"object:{probed.job.out.strip()}" in nests.thread.reach.resources


@each_python
def test_an_object_that_one_thread_may_hand_to_another_is_reached(jobs, python):
    code = """
        box = Box(gate)
        def gives(): nap(); other.put(box)
        def takes(): other.get().inside.set()
        start(gives, name="gives"); start(takes, name="takes")
    """
    probed = Probed(jobs)
    probed.start(program(code), python)

    gives = next(node for node in settled(probed).index.live if node.thread.name == "gives")

    assert f"object:{probed.job.out.strip()}" in gives.thread.reach.resources


@each_python
def test_handlers_and_alarms_are_known(jobs, python):
    code = """
        def notes(*_):
            global seen
            seen = True
        def gives_up(*_): raise TimeoutError
        signal.signal(signal.SIGUSR1, notes)
        signal.signal(signal.SIGUSR2, gives_up)
        signal.signal(signal.SIGHUP, lambda *_: gate.set())
        signal.signal(signal.SIGTERM, lambda *_: os.killpg(0, 9))
        signal.signal(signal.SIGQUIT, notes); signal.signal(signal.SIGQUIT, signal.SIG_DFL)
        signal.alarm(400)
        if os.fork() == 0: nap()
    """
    probed = Probed(jobs)
    probed.start(program(code), python)

    parent, child = settled(probed).snapshot.processes

    gate = f"object:{probed.job.out.strip()}"
    told = {
        name: reach and (gate in reach.resources, tuple(set(reach.effects) - {"calls"}))
        for name, reach in parent.handlers.items()
    }
    assert told == {"SIGUSR1": (False, ()), "SIGUSR2": (False, ("raise",)), "SIGHUP": (True, ()), "SIGTERM": None}
    assert [(use.resource, use.call.method) for use in parent.handler_uses] == [(gate, "set")]
    assert (parent.alarm, child.alarm, child.handlers) == (True, False, parent.handlers)


TAKERS = {
    "block": "with locks['block']: nap()",
    "bare": "locks['bare'].acquire(); pass\n    nap()",
    "helper": "take(locks['helper'])\n    nap()",
    "generator": "with holding(locks['generator']):\n        nap()",
    "instance": "with Guard(locks['instance']):\n        nap()",
    "result": "with lock_for('result'):\n        nap()",
    "stack": "with contextlib.ExitStack() as stack:\n        stack.enter_context(locks['stack'])\n        nap()",
    "loop": "for _ in range(2):\n        with open(__file__), lock_for('loop'):\n            nap()",
    "cell": "lock = locks['cell']\n    def inner():\n        with lock:\n            nap()\n    inner()",
}
RELEASERS = {
    "released": "take(locks['released'])\n    give(locks['released'])\n    nap()",
    "left": "with holding(locks['left']):\n        pass\n    nap()",
    "closed": "with contextlib.ExitStack() as stack:\n        stack.enter_context(locks['closed'])\n    nap()",
}


@each_python
def test_a_lock_has_its_holder_however_it_was_taken(jobs, python):
    setup = f"""
        locks = {{name: threading.Lock() for name in {[*TAKERS, *RELEASERS]}}}
        def take(lock): lock.acquire()
        def give(lock): lock.release()
        def lock_for(name): return locks[name]
        @contextlib.contextmanager
        def holding(lock):
            with lock:
                yield
        class Guard:
            def __init__(self, lock): self._lock = lock
            def __enter__(self): self._lock.acquire()
            def __exit__(self, *_): self._lock.release()
        def wants(lock): lock.acquire()
    """
    bodies = TAKERS | RELEASERS
    threads = [
        f"def thread_{name}():\n    {body}\nstart(thread_{name}, name={name!r})" for name, body in bodies.items()
    ]
    waiters = f"""
        while not all(locks[name].locked() for name in {list(TAKERS)}): time.sleep(0.01)
        for name in {list(TAKERS)}: start(wants, locks[name], name=f"wants {{name}}")
    """
    probed = Probed(jobs)
    probed.start(program(setup, *threads, waiters), python)

    graph = settled(probed)

    nodes = {node.thread.name: node for node in graph.index.live}
    edges = {
        name: [(e.blocker.thread.name, e.basis.name) for e in graph.edges(nodes[f"wants {name}"])] for name in TAKERS
    }
    assert edges == {name: [(name, "OWNER")] for name in TAKERS}
    assert not [name for name in RELEASERS if any(frame.held for frame in nodes[name].user_frames)]


def test_a_name_that_is_rebound_to_its_own_result_many_times_is_read_to_the_end(jobs):
    steps = "\n".join(["    text = text.strip()"] * 30)
    code = (
        f"def load():\n    text = os.getcwd()\n{steps}\ndef main():\n    load()\n    threading.Event().wait()\nmain()"
    )

    assert jobs.supervise(code, "--stall-timeout", "3", "--on-hang", "kill").finish() == 124


def test_values_that_are_read_on_the_way_are_not_saved(jobs):
    (jobs.folder / "settings.py").write_text("def database():\n    return dict(login=('admin', 's3cr' '3tvalue'))\n")
    code = """
        import settings
        def login(password): pass
        def main(password):
            settings.database()
            while True:
                try:
                    login(password); os.mkdir(".")
                    break
                except FileExistsError:
                    time.sleep(0.2)
        main("q7Zr".join(["", "9kLm"]))
    """

    assert jobs.supervise(code, "--stall-timeout", "3", "--busy-timeout", "3", "--on-hang", "kill").finish() == 124

    saved = [path.read_bytes() for path in jobs.folder.rglob("*.json")]
    assert saved
    assert not [text for text in saved if b"q7Zr9kLm" in text or b"s3cr3tvalue" in text]
