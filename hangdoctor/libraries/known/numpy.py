"""`numpy`."""

from hangdoctor.libraries.spec import Library

LIBRARY = Library(
    packages="numpy",
    plain_data="numpy.ndarray numpy.number numpy.bool*",
)
