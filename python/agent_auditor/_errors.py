"""Exceptions and warnings. One transcript's failure is neither: it is a row with no verdict."""


class AuditorError(Exception):
    """The base of this package's exceptions."""


class InvalidError(AuditorError, ValueError):
    """An input or a setting cannot be used."""


class FileError(AuditorError, OSError):
    """A file could not be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or a folder does not exist."""


class DownloadError(AuditorError):
    """An embedder or a benchmark could not be downloaded."""


class StoppedError(AuditorError):
    """The work had to stop. Its replies are cached, so the same call resumes it."""


class EndpointError(StoppedError):
    """The endpoint failed in a way that would fail every request, as with a wrong key."""


class LimitError(StoppedError):
    """`Model.max_cost` or `Model.max_requests` was reached."""


class AuditorWarning(UserWarning):
    """Something that did not stop the work, but may have changed its result, such as a skipped file."""
