"""`numpy`."""

from hangdoctor.libraries.spec import Library

LIBRARY = Library(
    packages="numpy",
    plain_data="numpy.number numpy.bool*",
    pickled_whole="numpy.ndarray numpy.generic numpy.dtype numpy.ufunc numpy._ArrayFunctionDispatcher",
)
