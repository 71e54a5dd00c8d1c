"""Backends for servers that speak OpenAI's completions or chat completions protocol."""
