"""What the package raises and warns of. tools/python/call.cpp names these classes."""


class Error(Exception):
    """The base of the package's exceptions. A message gives the cause and the remedy."""


class UsageError(Error, ValueError):
    """An option has a wrong value, options do not go together, or a question is blank."""


class StateError(Error):
    """The conversation is closed, in one of its callbacks or of another process, or the stream was ended."""


class ReadError(Error):
    """A document is damaged, locked, too large or of a kind that is not read."""


class ModelError(Error):
    """A model cannot be found, fetched, read or run."""


class StoreError(Error):
    """The store cannot be made, written or read, or has reached its cap."""


class CapacityError(Error):
    """The work does not fit in the RAM, the GPU or the disk that it may use."""


class DeviceError(Error):
    """A GPU cannot be used, or has failed."""


class LongreachWarning(UserWarning):
    """The work goes on, but something is not as it should be."""
