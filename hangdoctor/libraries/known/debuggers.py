"""Debuggers: pdb's relatives, and pydevd, which PyCharm and VS Code use."""

from hangdoctor.libraries.spec import Library

LIBRARY = Library(
    packages="debugpy ipdb pudb",
    socket_prompts=(r"/pydevd\.py:.*do_wait_suspend$",),
    stdin_prompts=(r"(db|debugger)\.py:(\w+\.)?interaction$",),
)
