"""Where things lie in a job's memory, by Python version and by architecture.

A version or an architecture that is not in the table has no layout, and nothing of its heap is read. The comments name
the C member that each offset stands for. A format for `struct` starts at the beginning of its structure.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple


class Glibc(NamedTuple):
    # In `struct pthread`, whose address is a thread's ident: tid and specific_1stblock.
    tid: int
    specific_values: int
    # From tid to robust_head, whose address the kernel knows.
    robust_head: int = 16
    # The first 32 thread-specific values, each after its key's generation.
    specific_format: str = "8xQ" * 32
    # pthread_mutex_t: __lock and __owner.
    mutex_format: str = "i4xi"


class Values(Enum):
    """Where an instance keeps its attributes until something asks for its `__dict__`."""

    IN_DICT = auto()
    BEHIND_POINTER = auto()
    # The pointer shares the dictionary's place, and is one less than the address.
    BEHIND_TAGGED_POINTER = auto()
    AFTER_OBJECT = auto()


class Lines(Enum):
    """How a code object keeps its line numbers."""

    # Pairs of bytes for where each line starts, or for how long it lasts (PEP 626).
    STARTS = auto()
    RANGES = auto()
    # With columns (PEP 657). A frame then points at its instruction, where before it had the number.
    LOCATIONS = auto()


@dataclass(frozen=True, slots=True)
class Layout:
    """One 64-bit build of CPython with the GIL. The defaults are those of 3.9."""

    glibc: Glibc

    # PyObject.ob_type and PyVarObject.ob_size, where a dict and a deque have their length too.
    type: int = 8
    size: int = 16

    # PyTypeObject: tp_name, tp_basicsize, tp_flags, tp_weaklistoffset, tp_methods, tp_members, tp_dict,
    # tp_dictoffset and tp_mro.
    type_name: int = 24
    type_basic_size: int = 32
    type_flags: int = 168
    type_weak_list: int = 208
    type_methods: int = 232
    type_members: int = 240
    type_dict: int = 264
    type_dict_offset: int = 288
    type_mro: int = 344
    # PyHeapTypeObject.ht_cached_keys
    type_shared_keys: int = 864
    # Py_TPFLAGS_*
    inline_values_flag: int = 1 << 2
    managed_dict_flag: int = 0
    heap_type_flag: int = 1 << 9
    subclass_flags: Mapping[str, int] = field(
        default_factory=lambda: {
            "int": 1 << 24,
            "list": 1 << 25,
            "tuple": 1 << 26,
            "str": 1 << 28,
            "dict": 1 << 29,
            "BaseException": 1 << 30,
            "type": 1 << 31,
        }
    )
    # The size of a PyMethodDef, which starts with its name.
    method_bytes: int = 32
    # PyMemberDef: its size, then name and offset. PyMemberDescrObject.d_member.
    member_bytes: int = 40
    member_format: str = "Q8xq"
    descriptor_member: int = 40

    values: Values = Values.IN_DICT
    # Before an instance with a managed dictionary.
    managed_dict: int = -24
    managed_values: int = -32
    # PyDictValues.values. If anything comes before them, it starts with their capacity.
    values_header: int = 0

    # PyLongObject.ob_digit, and whether the sign is packed beside the number of digits.
    digits: int = 24
    packs_sign: bool = False
    # PyASCIIObject: length and state. The sizes of that and of PyCompactUnicodeObject.
    string_format: str = "16xq8xB"
    ascii_data: int = 48
    unicode_data: int = 72
    # ob_sval, and ob_item of each.
    bytes_data: int = 32
    tuple_items: int = 24
    list_items: int = 24
    # PyDictObject: ma_keys and ma_values.
    dict_format: str = "32xQQ"
    # PyDictKeysObject: dk_size and dk_nentries, or in the short form dk_log2_index_bytes, dk_kind and dk_nentries.
    keys_format: str = "8xq16xq"
    has_short_keys: bool = False
    keys_indices: int = 40
    # PySetObject: used, mask and table.
    set_format: str = "24xqqQ"
    # dequeobject: leftblock and leftindex. A block is a link to the left, its slots, and a link to the right.
    deque_format: str = "24xQ8xq"
    deque_block: int = 64
    # simplequeueobject: its list, or else the count of its ring buffer.
    simple_queue_list: int | None = 32
    simple_queue_count: int = 56
    # In that buffer: get_idx, items, items_cap and num_items.
    ring_format: str = "32xqQqq"

    # PyWeakReference: wr_object, wr_callback and wr_next.
    weak_format: str = "16xQQ16xQ"
    # ob_ref of a cell, im_self or m_self of a method, and m_ml of a built-in one.
    cell_content: int = 16
    method_self: int = 24
    method_definition: int = 16
    # The objects that are kept by types that have no descriptors for them, or not in every version.
    holders: Mapping[str, tuple[int, ...]] = field(
        default_factory=lambda: {
            "cell": (16,),
            "list_iterator": (24,),
            "tuple_iterator": (24,),
            "callable_iterator": (16, 24),
            "BaseException": (24,),
            "_io.TextIOWrapper": (32,),
        }
    )
    # fileio.fd and PySocketSockObject.sock_fd
    file_descriptor: int = 16
    # numpy's PyArrayObject.descr and PyArray_Descr.kind
    array_dtype: int = 56
    dtype_kind: int = 24

    # A lock's or SemLock's pointer to its semaphore, or a lock's PyMutex. An RLock's owner.
    lock_handle: int = 16
    lock_owner: int = 24
    # The size of each type of lock when it has a PyMutex. That tells it, since the change came within 3.13.
    mutex_locks: Mapping[str, int] = field(default_factory=dict)
    # In the parking lot's wait_entry: the address of the mutex, from the semaphore that the thread sleeps on.
    parked_on: int = -8

    # PyFunctionObject: func_code, func_globals, func_qualname; then func_defaults, func_kwdefaults and func_closure.
    function_code: int = 16
    function_globals: int = 24
    function_name: int = 104
    function_defaults_format: str = "32x3Q"
    # PyCodeObject.co_localsplusnames, which has no descriptor. Without it, three members have those names.
    code_variables: int | None = None
    code_name_member: str = "co_name"
    code_lines_member: str = "co_lnotab"
    lines: Lines = Lines.STARTS

    # Whether the states of threads are not among glibc's values, and must be taken from the runtime's lists.
    states_from_runtime: bool = False
    # _Py_DebugOffsets: runtime_state.interpreters_head, and the next and threads_head of interpreter_state.
    debug_offsets_format: str = "40xQ16xQQ"
    # PyThreadState: prev, next, thread_id, and the pointers that lead to the innermost frame.
    state_previous: int = 0
    state_next: int = 8
    state_ident: int = 176
    state_to_frame: tuple[int, ...] = (24,)
    # PyThreadState.exc_info, and in each _PyErr_StackItem exc_value and previous_item.
    state_handlers: int = 144
    handler_format: str = "8xQ8xQ"
    # PyBaseExceptionObject.traceback. PyTracebackObject: tb_next, tb_frame, tb_lasti and tb_lineno.
    exception_traceback: int = 32
    traceback_format: str = "16xQQii"
    # PyFrameObject.f_frame, where the object is not the frame itself.
    frame_object_data: int = 0
    # A generator's frame, or its pointer to that.
    generator_frame: int = 16
    embeds_frame: bool = False
    # PyFrameObject or _PyInterpreterFrame: the code, the caller, the globals and localsplus.
    frame_code: int = 32
    frame_previous: int = 24
    frame_globals: int = 48
    frame_variables: int = 360
    # The low bits of a frame's references that are tags. With all of them set, a slot holds a number.
    reference_tags: int = 0
    # How much of the value stack an open block takes.
    slots_per_with: int = 1
    slots_per_for: int = 1

    # The variable of `asyncio.tasks` that has all tasks. Without it, suspended tasks are not read.
    task_registry: str = ""
    tasks_in_ring: bool = False
    # fut_loop of a task, and ags_gen of what an async generator's `asend` returns, where a coroutine's wrapper has
    # cw_coroutine.
    task_loop: int = 16
    asend_generator: int = 16
    # A frame's f_lasti, prev_instr or instr_ptr, and stacktop or stackpointer.
    frame_instruction: int = 104
    frame_stack_top: int = 64
    stack_top_is_pointer: bool = False
    # Which slot of a suspended coroutine has what it awaits, from the top of its stack.
    awaited_slot: int = -1


GLIBC = {"x86_64": Glibc(tid=720, specific_values=784), "aarch64": Glibc(tid=208, specific_values=272)}

# Each version is the one before it, with what it changed.
_3_9 = Layout(GLIBC["x86_64"])
_3_10 = replace(
    _3_9,
    type_shared_keys=872,
    function_code=48,
    function_globals=16,
    function_name=40,
    function_defaults_format="56x3Q",
    frame_variables=352,
    frame_instruction=96,
    code_lines_member="co_linetable",
    lines=Lines.RANGES,
)
_3_11 = replace(
    _3_10,
    managed_dict_flag=1 << 4,
    values=Values.BEHIND_POINTER,
    keys_format="9xBB13xq",
    has_short_keys=True,
    keys_indices=32,
    code_variables=96,
    code_name_member="co_qualname",
    lines=Lines.LOCATIONS,
    frame_instruction=56,
    state_ident=152,
    state_to_frame=(56, 8),
    state_handlers=120,
    handler_format="QQ",
    exception_traceback=40,
    frame_object_data=24,
    generator_frame=80,
    embeds_frame=True,
    frame_previous=48,
    frame_globals=8,
    frame_variables=72,
    task_registry="_all_tasks",
)
_3_12 = replace(
    _3_11,
    type_shared_keys=880,
    values=Values.BEHIND_TAGGED_POINTER,
    packs_sign=True,
    ascii_data=40,
    unicode_data=56,
    state_ident=136,
    state_to_frame=(56, 0),
    state_handlers=104,
    generator_frame=72,
    frame_code=0,
    frame_previous=8,
    frame_globals=24,
    task_registry="_scheduled_tasks",
)
_3_13 = replace(
    _3_12,
    values=Values.AFTER_OBJECT,
    values_header=8,
    simple_queue_list=None,
    mutex_locks={"_thread.lock": 24, "_thread.RLock": 40},
    state_ident=152,
    state_to_frame=(72,),
    state_handlers=120,
)
_3_14 = replace(
    _3_13,
    tuple_items=32,
    frame_variables=80,
    reference_tags=3,
    slots_per_with=2,
    tasks_in_ring=True,
    stack_top_is_pointer=True,
)
_3_15 = replace(
    _3_14,
    type_shared_keys=888,
    states_from_runtime=True,
    state_ident=176,
    state_handlers=144,
    slots_per_for=2,
    awaited_slot=-2,
)
PYTHONS = {
    "3.8": _3_9,
    "3.9": _3_9,
    "3.10": _3_10,
    "3.11": _3_11,
    "3.12": _3_12,
    "3.13": _3_13,
    "3.14": _3_14,
    "3.15": _3_15,
}

# By version and architecture. CPython's own structures are the same on both architectures.
LAYOUTS = {
    (version, architecture): replace(layout, glibc=glibc)
    for version, layout in PYTHONS.items()
    for architecture, glibc in GLIBC.items()
}
