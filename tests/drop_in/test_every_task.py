"""Every task that lm-eval ships either loads, or fails validation with its cause."""

import time
from collections import Counter

import pytest

from harness_config import EvaluatorConfig, TaskError
from harness_tasks import BUILTINS, Catalog, validate
from harness_tasks.files import installed

pytestmark = pytest.mark.heavy


def test_nearly_all_load_and_validation_refuses_the_others():
    start, folder, config = time.process_time(), installed.lm_eval_tasks(), EvaluatorConfig()
    catalog, reasons = Catalog([folder]), {"task": Counter(), "group": Counter()}
    theirs = [e for e in catalog.entries() if e.path and e.path.is_relative_to(folder)]
    for entry in theirs:
        try:
            specs = catalog.select([entry.name]).tasks
            if entry.kind == "group":
                continue
            validate(specs[0], config, BUILTINS)
        except TaskError as error:
            reasons[entry.kind][error.problem.splitlines()[0].split(" needs ")[-1][:120]] += 1
        else:
            assert all(function.target is not None for function, _ in specs[0].functions)
    totals = Counter(entry.kind for entry in theirs)
    for kind, refused in reasons.items():
        loaded = totals[kind] - refused.total()
        print(f"\n{loaded:,} of {totals[kind]:,} {kind}s load ({loaded / totals[kind]:.1%})")
        print(*(f"{count}: {reason}" for reason, count in refused.most_common()), sep="\n")
        assert loaded >= 0.98 * totals[kind]
    print(f"In {time.process_time() - start:.0f} s of CPU time")
