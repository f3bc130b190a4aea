"""CPython's objects, read from outside.

Every read checks the type that it finds. Where memory is not as the layout says, the checks fail and raise Unreadable,
so the evidence drops out instead of misleading.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from hangdoctor.collect.cpython.layouts import Layout, Values
from hangdoctor.collect.cpython.memory import Memory, Unreadable
from hangdoctor.collect.cpython.siblings import Siblings

MAX_ITEMS = 1024
MAX_ENTRIES = 50_000
BUILTIN_FUNCTIONS = ("builtin_function_or_method", "builtin_method")
_MAX_MEMBERS = 40
_KEY_GROUP = 128
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class Class(NamedTuple):
    name: str
    in_python: bool
    # Empty for a built-in one.
    attributes: dict[str, int]


class Heap:
    """The objects of one process, by address."""

    def __init__(self, memory: Memory, layout: Layout, siblings: Siblings | None = None) -> None:
        self.memory = memory
        self.layout = layout
        self._siblings = siblings
        self._shared: dict[Hashable, Any] = {}
        self._classes_of: dict[int, int] = {}
        self._classes: dict[int, list[Class]] = {}
        self._mros: dict[int, tuple[int, ...]] = {}
        self._tables: dict[int, dict[int, int]] = {}
        self._types: dict[int, tuple[str, int]] = {}
        self._types_of: dict[int, tuple[str, int]] = {}
        self._keys: dict[int, str | int | None] = {}
        self._namespaces: dict[int, dict[str, int]] = {}
        self._attributes: dict[int, dict[str, int]] = {}

    def shared(self, decode: Callable[[Heap, K], T], subject: K) -> T:
        """Return `decode(heap, subject)`, from a sibling if that had the same bytes. It may depend on nothing else."""
        key = decode, subject
        if key not in self._shared:

            def from_memory(memory: Memory) -> T:
                # A new heap has nothing cached, so all that the result rests on is read.
                return decode(self if memory is self.memory else Heap(memory, self.layout), subject)

            siblings = self._siblings
            self._shared[key] = siblings.decoded(self.memory, key, from_memory) if siblings else decode(self, subject)
        found: T = self._shared[key]
        return found

    def class_of(self, address: int) -> int:
        if (found := self._classes_of.get(address)) is None:
            found = self._classes_of[address] = self.memory.word(address + self.layout.type)
        return found

    def basic_size(self, address: int) -> int:
        """Return the size of an object, without the items of one that varies in length."""
        return self.memory.word(self.class_of(address) + self.layout.type_basic_size)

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
        (offset,) = self.memory.unpack("q", self.class_of(address) + self.layout.type_weak_list)
        reference = self.memory.word(address + offset) if offset else 0
        callbacks: list[int] = []
        for _ in range(MAX_ITEMS):
            if not reference:
                return callbacks
            _, callback, reference = self.memory.unpack(self.layout.weak_format, reference)
            callbacks += [callback] if callback else []
        raise Unreadable

    def is_a(self, address: int, builtin: str) -> bool:
        return bool(self._type_of(address)[1] & self.layout.subclass_flags[builtin])

    def lineage(self, address: int) -> tuple[str, ...]:
        """Return `module.Name` of an object's class and of its bases, nearest first."""
        return self.shared(Heap._lineage, self.class_of(address))

    def integer(self, address: int) -> int:
        self._expect(address, "int")
        (size,) = self.memory.unpack("q", address + self.layout.size)
        count, negative = (size >> 3, size & 3 == 2) if self.layout.packs_sign else (abs(size), size < 0)
        if not 0 <= count <= 3:
            raise Unreadable
        digits = self.memory.unpack(f"{count}I", address + self.layout.digits)
        value = sum(digit << 30 * place for place, digit in enumerate(digits))
        return -value if negative else value

    def string(self, address: int, limit: int = 300) -> str:
        self._expect(address, "str")
        length, state = self.memory.unpack(self.layout.string_format, address)
        width, compact, is_ascii = state >> 2 & 7, state & 32, state & 64
        if not compact or width not in _ENCODINGS:
            raise Unreadable
        header = self.layout.ascii_data if is_ascii else self.layout.unicode_data
        # From the type on, so that `Siblings` has one range to compare.
        data = self.memory.read(address + self.layout.type, header - self.layout.type + min(length, limit) * width)
        return data[header - self.layout.type :].decode(_ENCODINGS[width], "replace")

    def length(self, address: int) -> int:
        sized = self.type_name(address) in ("tuple", "collections.deque")
        if not (sized or any(self.is_a(address, builtin) for builtin in ("list", "tuple", "dict"))):
            raise Unreadable
        return self.memory.unpack("q", address + self.layout.size)[0]

    def items(self, address: int) -> tuple[int, ...]:
        """Return the first elements of a list or tuple, or the first values of a dict."""
        if self.is_a(address, "dict"):
            return tuple(value for _, value in islice(self._entries(address), MAX_ITEMS))
        count = min(self.length(address), MAX_ITEMS)
        if self.is_a(address, "list"):
            return self.memory.unpack(f"{count}Q", self.memory.word(address + self.layout.list_items))
        self._expect(address, "tuple")
        return self.memory.unpack(f"{count}Q", address + self.layout.tuple_items)

    def item(self, address: int, key: str | int) -> int:
        """Return `container[key]`."""
        if self.is_a(address, "dict"):
            return self._named_item(address, key) if isinstance(key, str) else self._find(self._entries(address), key)
        items = self.items(address)
        if not isinstance(key, int) or not -len(items) <= key < len(items):
            raise Unreadable
        return items[key]

    def attribute(self, address: int, name: str) -> int:
        """Return an attribute as it is stored: in the instance, a slot or the class. No property is run."""
        if self.is_a(address, "type"):
            return self._class_attribute(address, name)
        try:
            own = self._own_attributes(address).get(name)
        except Unreadable:
            own = None
        return own or self._class_or_slot(address, name)

    def attributes(self, address: int) -> dict[str, int]:
        """Return what an instance keeps in its dictionary and its slots."""
        slots = {}
        for base in self.classes(self.class_of(address)):
            for name, found in base.attributes.items() if base.in_python and "__slots__" in base.attributes else ():
                if self.type_name(found) == "member_descriptor":
                    slots[name] = self._slot(address, found)
        return {name: found for name, found in (slots | self._own_attributes(address)).items() if found}

    def namespace(self, address: int) -> dict[str, int]:
        """Return the values of a dictionary whose keys are strings."""
        if address not in self._namespaces:
            self._namespaces[address] = dict(self.named_items(address))
        return self._namespaces[address]

    def named_items(self, address: int, of_instance: bool = False) -> Iterator[tuple[str, int]]:
        entries = self._instance_entries(address) if of_instance else self._entries(address)
        return ((key, value) for key, value in self._with_keys(entries) if isinstance(key, str))

    def numbered_items(self, address: int) -> dict[int, int]:
        """Return the values of a dictionary whose keys are integers."""
        return {key: value for key, value in self._with_keys(self._entries(address)) if isinstance(key, int)}

    def classes(self, type_address: int) -> list[Class]:
        """Return a class and its bases, nearest first."""
        if type_address not in self._classes:
            self._classes[type_address] = list(map(self._class, self.bases(type_address)))
        return self._classes[type_address]

    def contents(self, address: int, kind: str, limit: int) -> list[int]:
        """Return all that a container of some built-in kind holds, keys included, or raise if that is too much."""
        memory, layout = self.memory, self.layout
        if kind == "_queue.SimpleQueue":
            if layout.simple_queue_list is not None:
                return [memory.word(address + layout.simple_queue_list)]
            # Of a ring buffer, only the count is read.
            if memory.word(address + layout.simple_queue_count):
                raise Unreadable
            return []
        is_set = kind in ("set", "frozenset")
        count = memory.unpack(layout.set_format, address)[0] if is_set else memory.word(address + layout.size)
        if not 0 <= count <= min(limit, MAX_ITEMS):
            raise Unreadable
        if is_set:
            _, mask, table = memory.unpack(layout.set_format, address)
            entries = memory.unpack(f"{2 * (mask + 1)}q", table)
            # A removed element leaves a dummy, whose hash is -1.
            return [key for key, hashed in zip(entries[::2], entries[1::2], strict=True) if key and hashed != -1]
        if kind == "collections.deque":
            return self._deque_items(address, count)
        if self.is_a(address, "dict"):
            return [part for entry in self._entries(address) for part in entry]
        return list(self.items(address))

    def queued(self, address: int) -> tuple[int, ...]:
        """Return the first items that wait in a `queue.SimpleQueue`."""
        layout = self.layout
        if self.type_name(address) != "_queue.SimpleQueue":
            raise Unreadable
        if layout.simple_queue_list is not None:
            items, first = self.memory.unpack("Qq", address + layout.simple_queue_list)
            start, count = self.memory.word(items + layout.list_items) + 8 * first, self.length(items) - first
            return self.memory.unpack(f"{min(count, MAX_ITEMS)}Q", start) if count else ()
        first, items, capacity, count = self.memory.unpack(layout.ring_format, address)
        return tuple(
            self.memory.word(items + 8 * ((first + n) % max(capacity, 1))) for n in range(min(count, MAX_ITEMS))
        )

    def member(self, address: int, name: str) -> int:
        """Return an object member of a built-in type, such as a method's `__func__`."""
        return self.memory.word(address + self.member_offset(address, name))

    def member_offset(self, address: int, name: str) -> int:
        """Return where a member lies, from the table that its type keeps, which spares a list for each version."""
        return _get(self.shared(Heap._members, self.class_of(address)), name)

    def content(self, address: int) -> int:
        """Return what a cell holds, which may be 0. Any other object stands for itself."""
        is_cell = address and self.type_name(address) == "cell"
        return self.memory.word(address + self.layout.cell_content) if is_cell else address

    def unwrapped(self, address: int) -> int:
        """Return a cell's content, or the object that a bound method belongs to."""
        address = self.content(address)
        if self.type_name(address) in ("method", *BUILTIN_FUNCTIONS):
            return self.memory.word(address + self.layout.method_self)
        return address

    def modules_from(self, address: int) -> int:
        """Return `sys.modules`, found from any instance of a class that is written in Python."""
        builtins = self.item(self._globals_of_class(address), "__builtins__")
        spec = self.item(builtins, "__spec__") if self.is_a(builtins, "dict") else self.attribute(builtins, "__spec__")
        return self.attribute(self.item(self._globals_of_class(spec), "sys"), "modules")

    def _own_attributes(self, address: int) -> dict[str, int]:
        if address not in self._attributes:
            self._attributes[address] = dict(self.named_items(address, of_instance=True))
        return self._attributes[address]

    def _class_or_slot(self, address: int, name: str) -> int:
        found = self._class_attribute(self.class_of(address), name)
        return self._slot(address, found) if self.type_name(found) == "member_descriptor" else found

    def _slot(self, address: int, descriptor: int) -> int:
        definition = self.memory.word(descriptor + self.layout.descriptor_member)
        return self.memory.word(address + self.memory.unpack(self.layout.member_format, definition)[1])

    def _lineage(self, type_address: int) -> tuple[str, ...]:
        return tuple(map(self._full_name, self.bases(type_address)))

    def _members(self, type_address: int) -> dict[str, int]:
        return {name: at for base in reversed(self.bases(type_address)) for name, at in self._members_of(base)}

    def _members_of(self, type_address: int) -> Iterator[tuple[str, int]]:
        table = self.memory.word(type_address + self.layout.type_members)
        for index in range(_MAX_MEMBERS if table else 0):
            name, offset = self.memory.unpack(self.layout.member_format, table + index * self.layout.member_bytes)
            if not name:
                return
            yield self.memory.c_string(name), offset

    def _deque_items(self, address: int, count: int) -> list[int]:
        block, start = self.memory.unpack(self.layout.deque_format, address)
        items: list[int] = []
        while len(items) < count:
            if not 0 <= start < self.layout.deque_block:
                raise Unreadable
            _, *slots, block = self.memory.unpack(f"{self.layout.deque_block + 2}Q", block)
            items, start = items + slots[start:], 0
        return items[:count]

    def _globals_of_class(self, address: int) -> int:
        function = self._class_attribute(self.class_of(address), "__init__")
        if self.type_name(function) != "function":
            raise Unreadable
        return self.memory.word(function + self.layout.function_globals)

    def _type_of(self, address: int) -> tuple[str, int]:
        if (known := self._types_of.get(address)) is None:
            known = self._types_of[address] = self._type(self.class_of(address))
        return known

    def _type(self, address: int) -> tuple[str, int]:
        if address not in self._types:
            metatype_flags = self.memory.word(self.class_of(address) + self.layout.type_flags)
            name = self.memory.c_string(self.memory.word(address + self.layout.type_name))
            if not metatype_flags & self.layout.subclass_flags["type"] or not name or not name.isprintable():
                raise Unreadable
            self._types[address] = name, self.memory.word(address + self.layout.type_flags)
        return self._types[address]

    def _expect(self, address: int, builtin: str) -> None:
        if not self.is_a(address, builtin):
            raise Unreadable

    def bases(self, type_address: int) -> tuple[int, ...]:
        """Return the addresses of a class and its bases, nearest first."""
        if type_address not in self._mros:
            self._mros[type_address] = self.items(self.memory.word(type_address + self.layout.type_mro))
        if not (bases := self._mros[type_address]):
            raise Unreadable
        return bases

    def _full_name(self, type_address: int) -> str:
        name, flags = self._type(type_address)
        if "." in name or not flags & self.layout.heap_type_flag:
            return name
        try:
            module = self._find(self._entries(self.memory.word(type_address + self.layout.type_dict)), "__module__")
            return f"{self.string(module)}.{name}"
        except Unreadable:
            return name

    def _class_attribute(self, type_address: int, name: str) -> int:
        for base in self.bases(type_address):
            if self._type(base)[1] & self.layout.heap_type_flag:
                try:
                    return self.item(self.memory.word(base + self.layout.type_dict), name)
                except Unreadable:
                    continue
        raise Unreadable

    def _class(self, address: int) -> Class:
        name, flags = self._type(address)
        is_heap_type = bool(flags & self.layout.heap_type_flag)
        attributes = self.namespace(self.memory.word(address + self.layout.type_dict)) if is_heap_type else {}
        # A class that is written in C has its module in its name.
        return Class(self._full_name(address), is_heap_type and "." not in name, attributes)

    def _find(self, entries: Iterator[tuple[int, int]], wanted: str | int) -> int:
        for key, value in entries:
            if self._key(key) == wanted:
                return value
        raise Unreadable

    def _named_item(self, address: int, name: str) -> int:
        """A name is a key at most once, so the others need not be read if it is where a sibling had it."""
        if self._siblings is None or address in self._namespaces:
            return _get(self.namespace(address), name)
        if address not in self._tables:
            self._tables[address] = dict(self._entries(address))
        table, key = self._tables[address], self._siblings.likely_keys.get(name, 0)
        if key not in table or self._key(key) != name:
            key = _get(dict(self._with_keys((key, key) for key in table)), name)
            self._siblings.likely_keys[name] = key
        return table[key]

    def _with_keys(self, entries: Iterator[tuple[int, int]]) -> Iterator[tuple[str | int | None, int]]:
        values = dict(entries)
        addresses = tuple(values)
        # In groups, because siblings that have imported other modules differ only in the last keys.
        keys: tuple[str | int | None, ...] = ()
        for start in range(0, len(addresses), _KEY_GROUP):
            keys += self.shared(Heap._keys_at, addresses[start : start + _KEY_GROUP])
        return zip(keys, values.values(), strict=True)

    def _keys_at(self, addresses: tuple[int, ...]) -> tuple[str | int | None, ...]:
        return tuple(map(self._key, addresses))

    def _key(self, address: int) -> str | int | None:
        if address not in self._keys:
            self._keys[address] = None
            if self.is_a(address, "str"):
                self._keys[address] = self.string(address)
            elif self.is_a(address, "int"):
                self._keys[address] = self.integer(address)
        return self._keys[address]

    def _instance_entries(self, address: int) -> Iterator[tuple[int, int]]:
        word, layout = self.memory.word, self.layout
        type_address = self.class_of(address)
        flags = self._type(type_address)[1]
        if not flags & layout.managed_dict_flag:
            (offset,) = self.memory.unpack("q", type_address + layout.type_dict_offset)
            if offset < 0:
                raise Unreadable
            stored = word(address + offset) if offset else 0
            return self._entries(stored) if stored else iter(())
        # Since 3.11 an instance keeps bare values, named by keys that its class holds, until a dict is asked for.
        stored = word(address + layout.managed_dict)
        if layout.values is Values.BEHIND_TAGGED_POINTER and stored & 1:
            values = stored + 1
        elif stored:
            return self._entries(stored)
        elif layout.values is Values.BEHIND_POINTER:
            values = word(address + layout.managed_values)
        elif layout.values is Values.AFTER_OBJECT and flags & layout.inline_values_flag:
            values = address + word(type_address + layout.type_basic_size)
        else:
            values = 0
        if not values:
            return iter(())
        return self._table(word(type_address + layout.type_shared_keys), values)

    def _entries(self, address: int) -> Iterator[tuple[int, int]]:
        self._expect(address, "dict")
        keys, values = self.memory.unpack(self.layout.dict_format, address)
        return self._table(keys, values)

    def _table(self, keys: int, values: int) -> Iterator[tuple[int, int]]:
        layout = self.layout
        if layout.has_short_keys:
            log_index_bytes, kind, count = self.memory.unpack(layout.keys_format, keys)
            index_bytes, width = 1 << min(log_index_bytes, 40), 2 if kind else 3
        else:
            size, count = self.memory.unpack(layout.keys_format, keys)
            index_bytes, width = size * (1 if size <= 0xFF else 2 if size <= 0xFFFF else 4), 3
        if not 0 <= count <= MAX_ENTRIES:
            raise Unreadable
        words = self.memory.unpack(f"{count * width}Q", keys + layout.keys_indices + index_bytes)
        stored = words[width - 1 :: width]
        if values:
            count = min(count, self.memory.unpack("B", values)[0]) if layout.values_header else count
            stored = self.memory.unpack(f"{count}Q", values + layout.values_header)
        return filter(all, zip(words[width - 2 :: width], stored, strict=False))


def _get(table: Mapping[Any, int], name: str) -> int:
    if name not in table:
        raise Unreadable
    return table[name]
