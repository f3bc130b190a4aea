"""Tools that run the user's code, or run beside it. A job whose command names one of them does not own it."""

from hangdoctor.libraries.spec import Library

_LAUNCHERS = "clearml colossalai horovod submitit torchtune torchx"
_SERVERS = "celery gunicorn jupyter_client jupyter_core jupyter_server jupyterlab nbconvert papermill streamlit uvicorn"
_DEVELOPMENT = "coverage dvc kernprof line_profiler memray nox pip pyinstrument scalene tox viztracer"

LIBRARY = Library(packages=f"{_LAUNCHERS} {_SERVERS} {_DEVELOPMENT}")
