"""The interpreter itself, and the parts of the standard library that do not wait."""

from hangdoctor.libraries.spec import KnownClass, Library, Place
from hangdoctor.model.waits import Op, ResourceType

# Left out on purpose: getattr, hasattr, vars, globals, eval, exec, __import__ and others that reach unnamed things.
_BUILTINS = """abs all any ascii bin bool bytearray bytes callable chr complex dict divmod enumerate filter float format
frozenset hash hex id int isinstance issubclass iter len list map max min next object oct ord pow
range repr reversed round set slice sorted str sum super tuple type zip *Error *Exception *Warning *Exit StopIteration
KeyboardInterrupt"""
_OS = """getpid getppid getuid getcwd getloadavg getenv cpu_count times uname stat lstat fstat statvfs listdir access
fspath fsync fdatasync urandom sched_getaffinity mkdir makedirs replace rename remove unlink utime waitpid _Environ*"""

# The parts of the standard library that are folders, in any supported version.
STANDARD_PACKAGES = frozenset(
    """asyncio collections concurrent ctypes email encodings http importlib json logging multiprocessing pathlib re
    sqlite3 unittest urllib xml xmlrpc zipfile""".split()  # noqa: SIM905
)
_CONTEXTLIB = (
    "contextmanager.* suppress* nullcontext* _GeneratorContextManager* *ExitStack* *ContextDecorator* Abstract*"
)


def _each(modules: str, names: str) -> str:
    return " ".join(f"{module}:{name}" for module in modules.split() for name in names.split())


LIBRARY = Library(
    packages="",
    waits={
        "importlib._bootstrap": {Op.LOCK: "acquire"},
        "contextlib": {Op.LOCK: "enter_context"},
        "getpass": {Op.INPUT: "_raw_input unix_getpass"},
        "cmd": {Op.INPUT: "cmdloop"},
    },
    classes={
        "_frozen_importlib._ModuleLock": KnownClass(ResourceType.IMPORT_LOCK, {"module": "name", "owner": "owner"}),
        "contextlib._GeneratorContextManagerBase": KnownClass(uses={"*": "gen func args kwds"}),
        "contextlib._BaseExitStack": KnownClass(uses={"*": "_exit_callbacks"}),
    },
    variables="self timeout cm",
    places={
        Place.ENTERS_CONTEXT: "contextlib:enter_context",
        Place.EXITS: "weakref:_exitfunc",
        Place.STARTS_PROGRAM: "*:<module> *:_run_module_as_main",
        Place.IMPORTS: "importlib*:*",
        Place.DEBUGGER: "pdb:* bdb:*",
        Place.PROMPT: "cmd:cmdloop pdb:interaction",
    },
    self_contained=" ".join(
        [
            _each("builtins", _BUILTINS),
            _each("os posix", _OS),
            _each("time math cmath statistics random _random datetime _datetime itertools _struct _json", "*"),
            _each("posixpath genericpath pathlib* re", "*"),
            _each("collections", "deque OrderedDict defaultdict Counter Counter.*"),
            _each("contextlib", _CONTEXTLIB),
            _each("io _io", "StringIO BytesIO"),
            _each("functools", "partial"),
            _each("resource", "getrusage"),
            _each("shutil", "disk_usage"),
            _each("tempfile", "_TemporaryFile*"),
            _each("sys", "getsizeof exc_info"),
            _each("traceback", "format_exc"),
            _each("types", "SimpleNamespace"),
        ]
    ),
    effects={
        "exit": "sys:exit",
        "exit process": "posix:_exit",
        "descriptors": _each("posix", "read write close dup2")
        + " "
        + _each("io _io", "open")
        + " pathlib:Path pathlib._local:Path",
    },
    calls={
        "json:dumps": "encode iterencode default",
        "json:dump": "iterencode default write",
        "json:loads": "decode raw_decode",
        "json:load": "decode raw_decode read",
    },
    weak_containers="_weakrefset:* weakref:Weak*Dictionary.*",
    acts_on={"builtins:print": "sys stdout write flush", "traceback:print_exc": "sys stderr write flush"},
    plain_data="""NoneType NotImplementedType ellipsis bool int float complex str bytes bytearray range slice
    datetime.* re.Pattern re.Match enum.Enum pathlib.*PurePath os._Environ os.stat_result _random.Random mmap.mmap
    _io.StringIO _io.BytesIO itertools.count member_descriptor getset_descriptor wrapper_descriptor
    _collections._tuplegetter collections._tuplegetter _abc._abc_data""",
    # What is left of the folder before a package, in a path that was cut by hand or leads into an egg.
    aliases={r"(?:site|dist)-packages\.": "", r".*\.egg\.": ""},
    # The first is for Windows, where Python may lie in any folder.
    own_paths=(r"/lib/(?:threading|queue|selectors|subprocess|runpy|socket|ssl)\.py$", r"^(?:site|dist)-packages/"),
    interrupts="KeyboardInterrupt",
    pickled_whole="""NoneType ellipsis int float complex str bytes bytearray range slice set frozenset
    datetime.* array.array decimal.Decimal _random.Random
    re.Pattern enum.Enum pathlib.*PurePath logging.Logger method_descriptor""",
    never_pickled="_io.FileIO _io.Buffered* _io.TextIOWrapper",
)
