"""`numpy`."""

from hangdoctor.libraries.spec import Library

LIBRARY = Library(
    packages="numpy",
    plain_data="numpy.number numpy.bool*",
)
