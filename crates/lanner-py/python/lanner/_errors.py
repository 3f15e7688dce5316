class LannerError(Exception):
    """The base of Lanner's own exceptions."""


class InvalidInputError(LannerError, ValueError):
    """An argument is out of range, or two do not agree."""


class DeviceError(LannerError, RuntimeError):
    """A device is missing, or its driver failed."""


class OutOfMemoryError(LannerError, MemoryError):
    """The job does not fit the memory limit, even in tiles."""


class DecodeError(LannerError, OSError):
    """A file is not an image or a cascade that can be decoded."""


class DatabaseError(LannerError, OSError):
    """A collection's database is from elsewhere, was made with other settings, is in use, or cannot be written."""
