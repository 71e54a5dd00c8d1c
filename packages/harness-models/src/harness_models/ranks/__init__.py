"""Copies of any backend in the processes that torchrun or `accelerate launch` started."""
