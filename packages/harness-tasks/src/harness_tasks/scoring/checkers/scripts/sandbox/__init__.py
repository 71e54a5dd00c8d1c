"""The sandbox for a model's programs: Landlock and seccomp, under a supervisor that meters them."""
