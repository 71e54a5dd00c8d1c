"""Task files, documents, prompts, filters and metrics for harness."""

__version__ = "0.1.0"
