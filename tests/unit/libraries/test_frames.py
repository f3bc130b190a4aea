import pkgutil

import pytest

from hangdoctor.libraries import known, registry
from hangdoctor.libraries.frames import module_of_file
from hangdoctor.libraries.spec import Place


def test_every_library_s_module_is_in_the_registry():
    assert len(registry.LIBRARIES) == len(list(pkgutil.iter_modules(known.__path__)))


def test_some_library_describes_every_place():
    assert {place for library in registry.LIBRARIES for place in library.places} == set(Place)


@pytest.mark.parametrize(
    ("file", "module"),
    [
        ("/usr/lib/python3.12/multiprocessing/queues.py", "multiprocessing.queues"),
        ("/env/lib/python3.9/site-packages/multiprocess/queues.py", "multiprocessing.queues"),
        ("/env/lib/python3.9/site-packages/tool/lib/queue.py", "tool.lib.queue"),
        ("/env/lib/python3.9/site-packages/filelock/_core/_acquire.py", "filelock"),
        ("C:/Python311/Lib/threading.py", "threading"),
        ("<frozen importlib._bootstrap>", "importlib._bootstrap"),
    ],
)
def test_a_file_gives_its_module_wherever_it_is_installed(file, module):
    assert module_of_file(file) == module
