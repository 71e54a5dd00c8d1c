"""Model backends for harness: requests in, responses out."""

__version__ = "0.1.0"
