"""Metrics that ask another model."""

import attrs
import pytest

from harness_config import TaskError
from harness_runner import evaluate
from harness_tasks import BUILTINS, Metric, role_prompts, roles_asked

OWN = [{"metric": "!function own.polite"}]


def twice(outcomes, judge, word="yes"):
    chats = [[{"role": "user", "content": f"Judge {o.prediction}"}] for o in outcomes]
    for chat, reply in zip(chats, judge(chats), strict=True):
        chat += [{"role": "assistant", "content": reply.text}, {"role": "user", "content": "Sure?"}]
    return [float(reply.text == word) for reply in judge(chats)]


class Plugin:
    def harness_metrics(self):
        return {"twice": Metric(twice, batched=True, roles=("judge",))}


def run(bench, metric_list, **settings):
    bench.spec(metric_list=metric_list)
    tasks = str(bench.folder / "quiz.yaml")
    return evaluate("dummy", tasks=tasks, plugins=[Plugin()], **settings)


def test_a_plugins_metric_follows_up_with_the_judge(bench):
    judge = {"judge_model": "dummy", "judge_model_args": {"reply": "sure"}}
    results = run(bench, [{"metric": "twice", "word": "sure"}], **judge)
    assert results.tasks["quiz"].scores[0].value == 1
    assert results.tasks["quiz"].judge
    with pytest.raises(TaskError, match="set judge_model"):
        run(bench, [{"metric": "twice"}])


def test_a_tasks_own_metric_asks_the_judge(bench):
    bench.write("own.py", "def polite(pair, judge): return len(judge([pair[1]])[0].text)")
    results = run(bench, OWN, judge_model="dummy", judge_model_args={"reply": "four"})
    assert results.tasks["quiz"].scores[0].value == 4


def test_an_option_named_judge_is_no_role(bench):
    bench.write("own.py", "def polite(pair, judge): return len(judge)")
    assert roles_asked(bench.spec(metric_list=OWN), BUILTINS) == {"judge"}
    assert run(bench, [OWN[0] | {"judge": "abc"}]).tasks["quiz"].scores[0].value == 3


def test_prompts_are_proved_without_a_model(bench):
    registry = attrs.evolve(BUILTINS, metrics=Plugin().harness_metrics())
    examples = bench.task().examples()[:1]
    spec = bench.spec(metric_list=[{"metric": "twice"}])
    assert role_prompts(spec, registry, examples) == {
        "judge": [[{"role": "user", "content": "Judge "}]]
    }
    bench.write("own.py", "def polite(pair, judge, doc): return judge([doc['anser']])")
    with pytest.raises(TaskError, match=r"with an empty reply.*KeyError: 'anser'"):
        role_prompts(bench.spec(metric_list=OWN), BUILTINS, examples)
