"""The pytest plugin, command and Python API of harness."""

__version__ = "0.1.0"
