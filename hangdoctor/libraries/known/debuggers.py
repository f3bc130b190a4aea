"""Debuggers: pdb's relatives, and pydevd, which PyCharm and VS Code use."""

from hangdoctor.libraries.spec import Library

LIBRARY = Library(
    packages="debugpy ipdb pudb",
    socket_prompts=(
        r"/pydevd\.py:.*do_wait_suspend$",
        # These wait for a person to attach the editor, as `debugpy --wait-for-client` does.
        r"/pydevd\.py:.*(block_until_configuration_done|wait_for_ready_to_run)$",
        r"/pydevd_comm\.py:start_server$",
    ),
    stdin_prompts=(r"(db|debugger)\.py:(\w+\.)?interaction$",),
)
