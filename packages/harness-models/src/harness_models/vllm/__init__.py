"""vLLM, run in this process."""
