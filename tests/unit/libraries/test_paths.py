import pytest

from hangdoctor.libraries.paths import installed_at, is_library_file


@pytest.mark.parametrize(
    "path",
    [
        "/venv/lib/python3.12/site-packages/mine/train.py",
        "/usr/lib/python3.9/threading.py",
        "C:/Tools/Py/Lib/threading.py",
        "//server/share/Py/Lib/threading.py",
        "~/AppData/Py/Lib/threading.py",
        "/home/me/cpython/Lib/threading.py",
        "/mnt/c/Python311/Lib/threading.py",
    ],
)
def test_a_librarys_file(path):
    assert is_library_file(path)


@pytest.mark.parametrize("path", ["/home/me/project/Lib/data.py", "/Lib/queue.py", "/home/me/python/Lib/data.py"])
def test_a_folder_named_lib_on_linux_is_the_users(path):
    assert not is_library_file(path)


@pytest.mark.parametrize("rest", ["mine/data/sets.py", "mine.py", "mine-1.0-py3.9.egg/mine/train.py"])
def test_the_package_of_an_installed_file(rest):
    assert installed_at(f"/env/site-packages/{rest}") == ("/env/site-packages", "mine")
