"""The kinds of task: what each asks of a model, and what its metrics then see."""
