"""Readers that find a reply's final answer: a letter, a formula, a program or a verdict."""
