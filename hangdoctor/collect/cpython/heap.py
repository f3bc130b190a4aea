"""CPython's object layouts (64-bit, with the GIL), read from outside.

Every read checks the type that it finds. On a layout that this file does not know, the checks fail and raise
Unreadable, so the evidence drops out instead of misleading.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from hangdoctor.collect.cpython.memory import Memory, Unreadable

MAX_ITEMS = 1024
MAX_ENTRIES = 50_000
BUILTIN_FUNCTIONS = ("builtin_function_or_method", "builtin_method")

# Offsets in PyTypeObject.
_NAME, _BASICSIZE, _FLAGS, _MEMBERS, _DICT, _DICTOFFSET, _MRO = 24, 32, 168, 240, 264, 288, 344
_WEAKLIST = 208
_MEMBER_BYTES, _MAX_MEMBERS = 40, 40
_DEQUE_BLOCK = 64
_INLINE_VALUES, _MANAGED_DICT, _HEAP_TYPE = 1 << 2, 1 << 4, 1 << 9
_SUBCLASS_FLAGS = {"int": 1 << 24, "list": 1 << 25, "tuple": 1 << 26, "str": 1 << 28, "dict": 1 << 29, "type": 1 << 31}


class Class(NamedTuple):
    name: str
    in_python: bool
    # Empty for a built-in one.
    attributes: dict[str, int]


class Heap:
    """The objects of one process, by address."""

    def __init__(self, memory: Memory, minor_version: int) -> None:
        self.memory = memory
        self.minor_version = minor_version
        self._types: dict[int, tuple[str, int]] = {}
        self._types_of: dict[int, tuple[str, int]] = {}
        self._lineages: dict[int, list[str]] = {}
        self._keys: dict[int, str | int | None] = {}
        self._namespaces: dict[int, dict[str, int]] = {}
        self._attributes: dict[int, dict[str, int]] = {}
        self._members: dict[int, dict[str, int]] = {}

    def type_name(self, address: int) -> str:
        """Return the C name of an object's type, such as `dict` or `_thread.lock`."""
        return self._type_of(address)[0]

    def is_object(self, address: int) -> bool:
        try:
            return bool(self._type_of(address))
        except Unreadable:
            return False

    def weak_callbacks(self, address: int) -> list[int]:
        """Return the callbacks of the weak references to an object."""
        (offset,) = self.memory.unpack("q", self.memory.word(address + 8) + _WEAKLIST)
        reference = self.memory.word(address + offset) if offset else 0
        callbacks: list[int] = []
        for _ in range(MAX_ITEMS):
            if not reference:
                return callbacks
            _, callback, _, _, reference = self.memory.unpack("5Q", reference + 16)
            callbacks += [callback] if callback else []
        raise Unreadable

    def is_a(self, address: int, builtin: str) -> bool:
        return bool(self._type_of(address)[1] & _SUBCLASS_FLAGS[builtin])

    def lineage(self, address: int) -> list[str]:
        """Return `module.Name` of an object's class and of its bases, nearest first."""
        type_address = self.memory.word(address + 8)
        if type_address not in self._lineages:
            self._lineages[type_address] = [self._full_name(base) for base in self._bases(type_address)]
        return self._lineages[type_address]

    def integer(self, address: int) -> int:
        self._expect(address, "int")
        (size,) = self.memory.unpack("q", address + 16)
        # 3.12 packs the sign beside the number of digits (gh-101291).
        count, negative = (size >> 3, size & 3 == 2) if self.minor_version >= 12 else (abs(size), size < 0)
        if not 0 <= count <= 3:
            raise Unreadable
        value = sum(digit << 30 * place for place, digit in enumerate(self.memory.unpack(f"{count}I", address + 24)))
        return -value if negative else value

    def string(self, address: int, limit: int = 300) -> str:
        self._expect(address, "str")
        length, _, state = self.memory.unpack("qqB", address + 16)
        width, compact, is_ascii = state >> 2 & 7, state & 32, state & 64
        if not compact or width not in (1, 2, 4):
            raise Unreadable
        # 3.12 dropped the wchar_t members (PEP 623).
        header = (40 if is_ascii else 56) if self.minor_version >= 12 else (48 if is_ascii else 72)
        data = self.memory.read(address + header, min(length, limit) * width)
        return data.decode({1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}[width], "replace")

    def length(self, address: int) -> int:
        sized = self.type_name(address) == "collections.deque"
        if not (sized or any(self.is_a(address, builtin) for builtin in ("list", "tuple", "dict"))):
            raise Unreadable
        return self.memory.unpack("q", address + 16)[0]

    def items(self, address: int) -> tuple[int, ...]:
        """Return the first elements of a list or tuple, or the first values of a dict."""
        if self.is_a(address, "dict"):
            return tuple(value for _, value in islice(self._entries(address), MAX_ITEMS))
        count = min(self.length(address), MAX_ITEMS)
        if self.is_a(address, "list"):
            return self.memory.unpack(f"{count}Q", self.memory.word(address + 24))
        self._expect(address, "tuple")
        # 3.14 caches a tuple's hash before its items (gh-131525).
        return self.memory.unpack(f"{count}Q", address + (32 if self.minor_version >= 14 else 24))

    def item(self, address: int, key: str | int) -> int:
        """Return `container[key]`."""
        if self.is_a(address, "dict"):
            return (
                _get(self.namespace(address), key) if isinstance(key, str) else self._find(self._entries(address), key)
            )
        items = self.items(address)
        if not isinstance(key, int) or not -len(items) <= key < len(items):
            raise Unreadable
        return items[key]

    def attribute(self, address: int, name: str) -> int:
        """Return an attribute as it is stored: in the instance, a slot or the class. No property is run."""
        if self.is_a(address, "type"):
            return self._class_attribute(address, name)
        return self._own_attributes(address).get(name) or self._class_or_slot(address, name)

    def attributes(self, address: int) -> dict[str, int]:
        """Return what an instance keeps in its dictionary and its slots."""
        type_address = self.memory.word(address + 8)
        slots = {}
        for base in self.classes(type_address):
            for name, found in base.attributes.items() if base.in_python and "__slots__" in base.attributes else ():
                if self.type_name(found) == "member_descriptor":
                    slots[name] = self._slot(address, found)
        return {
            name: found for name, found in (slots | dict(self.named_items(address, of_instance=True))).items() if found
        }

    def namespace(self, address: int) -> dict[str, int]:
        """Return the values of a dictionary whose keys are strings."""
        if address not in self._namespaces:
            self._namespaces[address] = dict(self.named_items(address))
        return self._namespaces[address]

    def named_items(self, address: int, of_instance: bool = False) -> Iterator[tuple[str, int]]:
        for key, value in self._instance_entries(address) if of_instance else self._entries(address):
            if isinstance(name := self._key(key), str):
                yield name, value

    def classes(self, type_address: int) -> list[Class]:
        """Return a class and its bases, nearest first."""
        found = []
        for base in self._bases(type_address):
            name, flags = self._type(base)
            attributes = self.namespace(self.memory.word(base + _DICT)) if flags & _HEAP_TYPE else {}
            # A class that is written in C has its module in its name.
            found.append(Class(self._full_name(base), bool(flags & _HEAP_TYPE) and "." not in name, attributes))
        return found

    def contents(self, address: int, kind: str, limit: int) -> list[int]:
        """Return all that a container of some built-in kind holds, keys included, or raise if that is too much."""
        memory = self.memory
        if kind == "_queue.SimpleQueue":
            # 3.13 replaced its list with a ring buffer (gh-113884), of which only the count is read.
            if self.minor_version < 13:
                return [memory.word(address + 32)]
            if memory.word(address + 56):
                raise Unreadable
            return []
        count = memory.word(address + (24 if kind in ("set", "frozenset") else 16))
        if count > min(limit, MAX_ITEMS):
            raise Unreadable
        if kind in ("set", "frozenset"):
            mask, table = memory.unpack("qQ", address + 32)
            entries = memory.unpack(f"{2 * (mask + 1)}q", table)
            # A removed element leaves a dummy, whose hash is -1.
            return [key for key, hashed in zip(entries[::2], entries[1::2], strict=True) if key and hashed != -1]
        if kind == "collections.deque":
            return self._deque_items(address, count)
        if self.is_a(address, "dict"):
            return [part for entry in self._entries(address) for part in entry]
        return list(self.items(address))

    def member(self, address: int, name: str) -> int:
        """Return an object member of a built-in type, such as a method's `__func__`."""
        return self.memory.word(address + self.member_offset(address, name))

    def member_offset(self, address: int, name: str) -> int:
        """Return where a member lies, from the table that its type keeps, which spares a list for each version."""
        type_address = self.memory.word(address + 8)
        if type_address not in self._members:
            bases = reversed(self._bases(type_address))
            self._members[type_address] = {name: at for base in bases for name, at in self._members_of(base)}
        return _get(self._members[type_address], name)

    def content(self, address: int) -> int:
        """Return what a cell holds, which may be 0. Any other object stands for itself."""
        return self.memory.word(address + 16) if address and self.type_name(address) == "cell" else address

    def unwrapped(self, address: int) -> int:
        """Return a cell's content, or the object that a bound method belongs to."""
        address = self.content(address)
        if self.type_name(address) in ("method", *BUILTIN_FUNCTIONS):
            return self.memory.word(address + 24)
        return address

    def modules_from(self, address: int) -> int:
        """Return `sys.modules`, found from any instance of a class that is written in Python."""
        builtins = self.item(self._globals_of_class(address), "__builtins__")
        spec = self.item(builtins, "__spec__") if self.is_a(builtins, "dict") else self.attribute(builtins, "__spec__")
        return self.attribute(self.item(self._globals_of_class(spec), "sys"), "modules")

    def _own_attributes(self, address: int) -> dict[str, int]:
        if address not in self._attributes:
            self._attributes[address] = {}
            with suppress(Unreadable):
                self._attributes[address] = dict(self.named_items(address, of_instance=True))
        return self._attributes[address]

    def _class_or_slot(self, address: int, name: str) -> int:
        found = self._class_attribute(self.memory.word(address + 8), name)
        return self._slot(address, found) if self.type_name(found) == "member_descriptor" else found

    def _slot(self, address: int, descriptor: int) -> int:
        return self.memory.word(address + self.memory.word(self.memory.word(descriptor + 40) + 16))

    def _members_of(self, type_address: int) -> Iterator[tuple[str, int]]:
        table = self.memory.word(type_address + _MEMBERS)
        for index in range(_MAX_MEMBERS if table else 0):
            name, _, offset = self.memory.unpack("QQq", table + index * _MEMBER_BYTES)
            if not name:
                return
            yield self.memory.c_string(name), offset

    def _deque_items(self, address: int, count: int) -> list[int]:
        block, _, start = self.memory.unpack("QQq", address + 24)
        items: list[int] = []
        while len(items) < count:
            if not 0 <= start < _DEQUE_BLOCK:
                raise Unreadable
            # A block is a link to the left, its slots, and a link to the right.
            _, *slots, block = self.memory.unpack(f"{_DEQUE_BLOCK + 2}Q", block)
            items, start = items + slots[start:], 0
        return items[:count]

    def _globals_of_class(self, address: int) -> int:
        function = self._class_attribute(self.memory.word(address + 8), "__init__")
        if self.type_name(function) != "function":
            raise Unreadable
        # 3.10 moved the globals first (bpo-42990).
        return self.memory.word(function + (16 if self.minor_version >= 10 else 24))

    def _type_of(self, address: int) -> tuple[str, int]:
        if (known := self._types_of.get(address)) is None:
            known = self._types_of[address] = self._type(self.memory.word(address + 8))
        return known

    def _type(self, address: int) -> tuple[str, int]:
        if address not in self._types:
            metatype_flags = self.memory.word(self.memory.word(address + 8) + _FLAGS)
            name = self.memory.c_string(self.memory.word(address + _NAME))
            if not metatype_flags & _SUBCLASS_FLAGS["type"] or not name or not name.isprintable():
                raise Unreadable
            self._types[address] = name, self.memory.word(address + _FLAGS)
        return self._types[address]

    def _expect(self, address: int, builtin: str) -> None:
        if not self.is_a(address, builtin):
            raise Unreadable

    def _bases(self, type_address: int) -> tuple[int, ...]:
        if not (bases := self.items(self.memory.word(type_address + _MRO))):
            raise Unreadable
        return bases

    def _full_name(self, type_address: int) -> str:
        name, flags = self._type(type_address)
        if "." in name or not flags & _HEAP_TYPE:
            return name
        try:
            return f"{self.string(self.item(self.memory.word(type_address + _DICT), '__module__'))}.{name}"
        except Unreadable:
            return name

    def _class_attribute(self, type_address: int, name: str) -> int:
        for base in self._bases(type_address):
            if self._type(base)[1] & _HEAP_TYPE:
                try:
                    return self.item(self.memory.word(base + _DICT), name)
                except Unreadable:
                    continue
        raise Unreadable

    def _find(self, entries: Iterator[tuple[int, int]], wanted: int) -> int:
        for key, value in entries:
            if self._key(key) == wanted:
                return value
        raise Unreadable

    def _key(self, address: int) -> str | int | None:
        if address not in self._keys:
            self._keys[address] = None
            if self.is_a(address, "str"):
                self._keys[address] = self.string(address)
            elif self.is_a(address, "int"):
                self._keys[address] = self.integer(address)
        return self._keys[address]

    def _instance_entries(self, address: int) -> Iterator[tuple[int, int]]:
        word = self.memory.word
        type_address = word(address + 8)
        flags = self._type(type_address)[1]
        if self.minor_version < 11 or not flags & _MANAGED_DICT:
            (offset,) = self.memory.unpack("q", type_address + _DICTOFFSET)
            if offset < 0:
                raise Unreadable
            stored = word(address + offset) if offset else 0
            return self._entries(stored) if stored else iter(())
        # Since 3.11 an instance keeps bare values, named by keys that its class holds, until a dict is asked for.
        stored = word(address - 24)
        if self.minor_version == 12 and stored & 1:
            values = stored + 1
        elif stored:
            return self._entries(stored)
        elif self.minor_version == 11:
            values = word(address - 32)
        elif flags & _INLINE_VALUES:
            values = address + word(type_address + _BASICSIZE)
        else:
            values = 0
        if not values:
            return iter(())
        return self._table(word(type_address + (872 if self.minor_version == 11 else 880)), values)

    def _entries(self, address: int) -> Iterator[tuple[int, int]]:
        self._expect(address, "dict")
        keys, values = self.memory.unpack("QQ", address + 32)
        return self._table(keys, values)

    def _table(self, keys: int, values: int) -> Iterator[tuple[int, int]]:
        if self.minor_version >= 11:
            _, log_index_bytes, kind, _, _, count = self.memory.unpack("BBBIqq", keys + 8)
            start, width = keys + 32 + (1 << min(log_index_bytes, 40)), 2 if kind else 3
        else:
            size, _, _, count = self.memory.unpack("4q", keys + 8)
            start, width = keys + 40 + size * (1 if size <= 0xFF else 2 if size <= 0xFFFF else 4), 3
        if not 0 <= count <= MAX_ENTRIES:
            raise Unreadable
        words = self.memory.unpack(f"{count * width}Q", start)
        stored = words[width - 1 :: width]
        if values:
            # Since 3.13 the values start with their capacity (gh-115776).
            count = min(count, self.memory.unpack("B", values)[0]) if self.minor_version >= 13 else count
            stored = self.memory.unpack(f"{count}Q", values + (8 if self.minor_version >= 13 else 0))
        return ((key, value) for key, value in zip(words[width - 2 :: width], stored, strict=False) if key and value)


def _get(table: dict[str, int], name: str) -> int:
    if name not in table:
        raise Unreadable
    return table[name]
