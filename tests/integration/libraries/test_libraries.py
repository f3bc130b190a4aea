"""A hang inside a real package is traced to the user's line, and the first fix cures it as written."""

import shutil
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import pytest

from hangdoctor.libraries import registry

PROGRAMS = Path(__file__).with_name("programs")
ENVIRONMENT = {
    # A pool of threads must exist, however few cores there are.
    **dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS"), "2"),
    **dict.fromkeys(("HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE"), "1"),
    **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
    "HF_HOME": "hub",
    # What numba picks by itself where TBB is not installed.
    "NUMBA_THREADING_LAYER": "omp",
}


@dataclass(frozen=True)
class Case:
    """A program that hangs. Its name starts with the package that it is about."""

    name: str
    rule: str
    # Part of the first fix.
    fix: str
    # That fix, as replacements in the program's text and as variables.
    edits: dict[str, str]
    environment: dict[str, str] = field(default_factory=dict)
    # Part of the finding's summary or chain, if that is not the package's name.
    says: str = ""
    # What it needs besides its package.
    imports: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    # Some thread computes or retries all along.
    busy: bool = False

    @property
    def package(self):
        return self.name.partition("_")[0]

    @property
    def text(self):
        return (PROGRAMS / f"{self.name}.py").read_text()


def before(line, added):
    """Return the edit that puts a line before another, which is given with its indentation."""
    indentation = line.removesuffix(line.lstrip())
    return {line: f"{indentation}{added}\n{line}"}


def cured_by_spawn(name, rule, **more):
    spawn = 'multiprocessing.get_context("spawn").Pool('
    return Case(name, rule, spawn, {"multiprocessing.Pool(": spawn}, **more)


DATASETS_SPAWN = 'import multiprocess; multiprocess.set_start_method("spawn", force=True)'
DEFAULT_SIGTERM = "os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))"
RELEASE = "response.close(); response.release_conn()"
CASES = [
    Case("aiosqlite_unclosed", "exit-hang", "await db.close()", {"append(db)": "append(db)\n    await db.close()"}),
    Case(
        "av_forked",
        "fork-thread-pool",
        "close the parent's container before the fork, and open one in each worker",
        before("    with multiprocessing.Pool", "video.close()")
        | {"    return len(": "    with open_video(path) as video:\n        return len("},
    ),
    Case(
        "dask_nested",
        "pool-exhausted",
        'scheduler="synchronous"',
        {"]).compute()": ']).compute(scheduler="synchronous")'},
    ),
    Case(
        "datasets_forked",
        "fork-thread-pool",
        DATASETS_SPAWN,
        before('    count({"size"', DATASETS_SPAWN),
        says="polars",
        imports=("polars",),
    ),
    cured_by_spawn("faiss_forked", "fork-thread-pool"),
    Case(
        "filelock_held",
        "file-lock",
        "release the lock before",
        before("        print(pool.map", "lock.release()"),
        says="cache.lock",
    ),
    Case(
        "fsspec_forked",
        "fork-in-thread",
        "inside the child",
        {"    file = fsspec.open(url).open()\n": ""} | before("    return file", "file = fsspec.open(url).open()"),
        imports=("aiohttp", "requests"),
    ),
    Case(
        "grpc_forked",
        "fork-thread-pool",
        "create the channel in each worker, and no channel or server in the parent",
        {"    channel = grpc.insecure_channel(address)\n": "", '    channel.unary_unary("/echo/Echo")(b"parent")\n': ""}
        | before("    return channel", "channel = grpc.insecure_channel(address)"),
    ),
    cured_by_spawn("h5py_forked", "fork-in-thread"),
    Case(
        "joblib_forked",
        "fork-thread-pool",
        'Parallel(..., backend="loky")',
        {'backend="multiprocessing"': 'backend="loky"'},
        says="polars",
        imports=("polars",),
    ),
    Case(
        "joblib_terminated",
        "terminate-ignored",
        DEFAULT_SIGTERM,
        before("import signal", "import os") | before("    try:", DEFAULT_SIGTERM),
        says="SIGTERM",
    ),
    Case("lmdb_two_writers", "file-lock", "txn.commit()", before("        pool.map", "txn.commit()"), says="lock.mdb"),
    Case(
        "numba_forked", "fork-thread-pool", "NUMBA_THREADING_LAYER=forksafe", {}, {"NUMBA_THREADING_LAYER": "forksafe"}
    ),
    cured_by_spawn("numpy_forked", "fork-in-thread", busy=True),
    cured_by_spawn("numpy_forked_in_callback", "fork-in-thread"),
    cured_by_spawn("polars_forked", "fork-thread-pool"),
    Case(
        "requests_forked",
        "connection-shared-by-fork",
        "create session in the worker",
        before("    print(session.get", "session = requests.Session()"),
        says="127.0.0.1",
    ),
    Case(
        "requests_unclosed",
        "pool-exhausted",
        "with session.get(...) as response:",
        {"response = session.get(url, stream=True)": "with session.get(url, stream=True) as response:"}
        | {"    print(": "        print("},
        says="urllib3",
    ),
    cured_by_spawn("sklearn_forked", "fork-thread-pool"),
    Case(
        "sqlite3_open_cursor",
        "file-lock",
        "cursor.fetchall()",
        {'from rows")': 'from rows").fetchall()'},
        says="cache.db",
    ),
    Case(
        "sqlite3_uncommitted",
        "file-lock",
        "connection.commit()",
        before("        pool.map", "connection.commit()"),
        says="cache.db",
    ),
    Case(
        "tenacity_endless",
        "busy-loop",
        "remove the cause of the error, and give the retry a stop",
        {"retry(": "retry(stop=tenacity.stop_after_attempt(5), reraise=True, "},
        busy=True,
    ),
    Case("tokenizers_forked", "fork-thread-pool", "TOKENIZERS_PARALLELISM=false", {'"true"': '"false"'}),
    Case("tqdm_killed", "lock-abandoned", "ask it to stop, then join()", {"reporter.terminate()": "stop.set()"}),
    Case(
        "urllib3_unreleased",
        "pool-exhausted",
        RELEASE,
        {".status)": f".status)\n    {RELEASE}"},
        says="a free connection",
    ),
    Case(
        "webdataset_stalled",
        "blocked-io",
        '--speed-time 60 URL", handler=webdataset.warn_and_continue',
        {'{url}",': '--speed-time 1 {url}", handler=webdataset.warn_and_continue,'},
        says="curl",
        commands=("curl",),
    ),
    Case("zmq_unsent", "blocked-io", "socket.close(linger=0)", {"socket.close()": "socket.close(linger=0)"}),
]


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request, jobs):
    case = request.param
    missing = [package for package in (case.package, *case.imports) if not find_spec(package)]
    missing += [command for command in case.commands if not shutil.which(command)]
    if missing:
        pytest.skip(f"needs {', '.join(missing)}")
    shutil.copy(PROGRAMS / "server.py", jobs.folder)
    return case


@pytest.mark.libraries
def test_the_hang_is_named_with_its_line_and_its_cure(jobs, case):
    flags = ("--on-hang", "kill", "--stall-timeout", "3s", "--busy-timeout", "6s" if case.busy else "60s")
    script = jobs.script(case.text, prelude="")
    process = jobs.hangdoctor("run", "--report-dir", "reports", *flags, script, env=ENVIRONMENT)
    assert process.finish() == 124, process.err
    assert jobs.report()["findings"], process.err
    finding = jobs.report()["findings"][0]
    assert finding["rule"] == case.rule, process.err
    line = 1 + case.text.partition("# <- here")[0].count("\n")
    assert (script, line) in [(place["file"], place["line"]) for place in finding["locations"][:2]], process.err
    told = " ".join([finding["summary"], *(step["text"] for step in finding["chain"])])
    assert (case.says or case.package) in told, process.err
    assert case.fix in "{text} {code}".format(**finding["fixes"][0]), process.err


@pytest.mark.libraries
def test_the_first_fix_cures_it(jobs, case):
    text = case.text
    for old, new in case.edits.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    process = jobs.start(sys.executable, jobs.script(text, prelude=""), env=ENVIRONMENT | case.environment)
    assert process.finish() == 0, process.err


def test_every_entry_has_a_case():
    assert set(registry.ENTRIES) <= {case.package for case in CASES}


def test_every_program_has_a_case():
    assert {path.stem for path in PROGRAMS.glob("*.py")} == {"server", *(case.name for case in CASES)}
