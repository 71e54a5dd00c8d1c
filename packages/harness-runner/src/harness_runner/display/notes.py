"""What a reader must know to trust a table of scores. Notes of one kind make one line."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from harness_runner.results.costs import Cost
from harness_runner.results.outcome import TaskResult, valued
from harness_runner.results.runs import RunResults
from harness_runner.results.words import label, listed, some_of
from harness_tasks import GroupScore, Score

_PASSES_SHOWN = 4
_MANY_UNREAD = 0.1
_INCIDENTS = {
    "timed_out": "the program timed out for {} documents.",
    "denied": "the sandbox denied the program something for {} documents.",
    "untested": "the task's tests proved nothing for {} documents, which score 0. Their notes"
    " say what to change.",
    "fenced": "the code was in a fence for {} documents. The filter code_block reads that.",
}
_Counter = Callable[[TaskResult], tuple[int, int]]


def notes_on(run: RunResults, shown: Collection[str]) -> Iterator[str]:
    """`shown` names the tasks and groups that the table lists."""
    if run.status == "interrupted":
        resumes = run.config.output_path or run.config.use_cache
        yield "The run was interrupted." + (" The same command resumes it." if resumes else "")
    tasks = [*run.tasks.values()]
    yield from notes_on_tasks(tasks)
    yield from _notes_on_unread(run, shown)
    if tasks and all(task.status == "skipped" for task in tasks):
        yield "Every task was skipped, so nothing was measured."
    scored = {task.name: valued(task.scores) for task in tasks if task.scores}
    for group in run.groups.values():
        if group.missing and all(name in scored for name in group.missing):
            yield _note_on_uneven(group, scored)
        elif group.missing and group.scores and group.name in shown:
            yield f"{group.name}: partial, without {some_of(group.missing, group.tasks)}."
    yield from note_on_partial_data(tasks)
    if cached := sum(task.counts.cached for task in tasks):
        responses = sum(task.counts.responses for task in tasks)
        yield f"{cached} of {responses} responses came from the response store."
    judge = next((task.judge.name for task in tasks if task.judge), None)
    for role, cost in run.costs.items():
        if cost.milliseconds or cost.money is not None or not cost.is_estimated:
            yield cost_line(f"Judge ({judge})" if role == "judge" else "Model", cost)
    passes = [(n, v) for n, v in run.verdicts.items() if v.outcome == "pass" and n in shown]
    if len(passes) <= _PASSES_SHOWN or run.config.show_subtasks:
        yield from (f"{name}: {verdict.message}" for name, verdict in passes)
    if any(task.scores and task.name not in shown for task in tasks):
        yield "show_subtasks lists every task and score."
    yield from run.notices
    if run.config.output_path and run.files:
        yield f"Results: {run.files[0]}"
    if run.config.report in run.files:
        yield f"Report: {run.config.report}"


def _notes_on_unread(run: RunResults, shown: Collection[str]) -> Iterator[str]:
    """What is at stake where many replies have no readable answer. A group speaks for its tasks."""
    on_cards = {name for group in run.groups.values() for name in group.main_metrics}
    groups = [group for group in run.groups.values() if group.scores and group.name in shown]
    named = ({*shown} - {name for group in groups for name in group.members}) | on_cards
    owners: list[GroupScore | TaskResult] = [*run.groups.values(), *run.tasks.values()]
    for owner in (owner for owner in owners if owner.name in named):
        firsts: dict[str, Score] = {}
        for score in owner.scores:
            firsts.setdefault(score.filter, score)
        gains = [
            f"{label(s.metric, s.filter)} would be up to {min(s.value + share, 1):.4f}"
            for s in firsts.values()
            if s.higher_is_better and s.value is not None and 0 <= s.value < 1
            if (share := _unread_share(run, owner, s)) >= _MANY_UNREAD
        ]
        if gains:
            yield f"{owner.name}: if the unread replies were right, {listed(gains)}."


def _unread_share(run: RunResults, owner: GroupScore | TaskResult, score: Score) -> float:
    """The share of documents with no readable answer, weighted as the score weighs them."""
    if isinstance(owner, TaskResult):
        return owner.counts.unextracted.get(score.filter, 0) / max(owner.documents, 1)
    key = (score.metric, score.filter)
    tasks = [t for t in run.tasks.values() if t.name in owner.tasks and key in valued(t.scores)]
    by_size = owner.weight_by_size.get(",".join(key), True)
    weights = [task.documents * task.expansion if by_size else 1 for task in tasks]
    shares = [_unread_share(run, task, score) for task in tasks]
    return statistics.fmean(shares, weights) if tasks else 0


def _note_on_uneven(group: GroupScore, scored: Mapping[str, Collection[tuple[str, str]]]) -> str:
    """For a group whose tasks all ran, and differ in their metrics."""
    if not group.scores:
        return f"{group.name}: no score, as none of its tasks has a metric that it averages."
    counts = {
        score.metric: sum((score.metric, score.filter) in scored[task] for task in group.tasks)
        for score in group.scores
    }
    covered = ", ".join(f"{metric} {count}" for metric, count in counts.items())
    return (
        f"{group.name}: partial. Of its {len(group.tasks)} tasks, each average covers only those "
        f"with that metric: {covered}."
    )


def notes_on_tasks(tasks: Sequence[TaskResult]) -> Iterator[str]:
    names = defaultdict(list)
    for task in tasks:
        for note in _own_notes(task):
            names[note].append(task.name)
    yield from (f"{_some(owners)}: {note}" for note, owners in names.items())

    def merged(count: _Counter, sentence: str) -> Iterator[str]:
        if found := [task for task in tasks if count(task)[0]]:
            some, whole = (sum(count(task)[side] for task in found) for side in (0, 1))
            owners = _some([task.name for task in found])
            yield f"{owners}: {sentence.replace('{}', f'{some} of {whole}', 1)}"

    limits = sorted(
        {t.max_reply_tokens for t in tasks if t.counts.unfinished and t.max_reply_tokens}
    )
    limit = f" (max_gen_toks {', '.join(map(str, limits))})" if limits else ""
    counted: dict[str, _Counter] = {
        "stopped early, after {} documents.": lambda t: (
            t.documents * t.stopped_early,
            t.planned_documents or 0,
        ),
        "{} prompts were cut to fit the window.": lambda t: (t.counts.truncated, t.documents),
        f"{{}} replies were cut off unfinished. The length limit{limit} may hold the score down.": (
            lambda t: (t.counts.unfinished, t.counts.responses)
        ),
        "{} documents got no response, and count as wrong.": lambda t: (
            t.counts.failed,
            t.documents,
        ),
        "{} replies were cut at a stop string, and only the part before it was graded.": (
            lambda t: (harmful_cuts(t), t.counts.responses)
        ),
        "{} replies were empty.": lambda t: (t.counts.empty, t.counts.responses),
        "the judge's verdict could not be read for {} documents, which are not scored.": lambda t: (
            max((score.unscored for score in t.scores), default=0) if t.judge else 0,
            t.documents,
        ),
    }
    for name in dict.fromkeys(name for task in tasks for name in task.counts.unextracted):
        finder = "no answer was found" if name == "none" else f"the filter {name} found no answer"
        counted[f"{finder} for {{}} documents."] = _missed_by(name)
    for name in dict.fromkeys(name for task in tasks for name in task.counts.incidents):
        counted[_INCIDENTS.get(name, f"{name} for {{}} documents.")] = _befallen_by(name)
    for sentence, count in counted.items():
        yield from merged(count, sentence)
    for path in sorted({path for task in tasks for path in task.counts.paths}):
        if path.startswith("plain"):
            reason = path.removeprefix("plain (").removesuffix(")")
            yield f"The fast engine was not used, so this run was slower: {reason}."


def note_on_partial_data(tasks: Sequence[TaskResult]) -> Iterator[str]:
    if any(task.documents < task.total_documents for task in tasks if task.scores):
        yield "Scores from part of a dataset are not comparable with published ones."


def cost_line(who: str, cost: Cost) -> str:
    about = "about " if cost.is_estimated else ""
    parts = [f"{who}: {cost.requests:,} requests"]
    if cost.prompt_tokens:
        parts.append(f"{about}{cost.prompt_tokens:,} tokens in and {cost.reply_tokens:,} out")
    if (median := cost.latency(0.5)) is not None:
        parts.append(f"median latency {median:.3g} s, 95th percentile {cost.latency(0.95):.3g} s")
    if cost.money is not None:
        parts.append(f"cost {about}{money(cost.money)}")
    return f"{'; '.join(parts)}."


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.6f}".rstrip("0").rstrip(".")


def harmful_cuts(task: TaskResult) -> int:
    """A base model always runs on to a stop string, which matters only if answers are missing."""
    counts = task.counts
    matters = task.starts_new_turn or counts.unextracted or counts.empty
    return counts.cut_at_stop if matters else 0


def _missed_by(filter: str) -> _Counter:
    return lambda task: (task.counts.unextracted.get(filter, 0), task.documents)


def _befallen_by(incident: str) -> _Counter:
    return lambda task: (task.counts.incidents.get(incident, 0), task.documents)


def _own_notes(task: TaskResult) -> Iterator[str]:
    if task.status == "skipped":
        yield f"skipped: {task.reason}"
    elif task.status == "failed":
        yield "failed, and has no score."
    elif not task.scores:
        yield f"{task.counts.responses} responses, not scored."
    valueless = [s.metric for s in task.scores if s.value is None and s.gated_by_default]
    if task.counts.failed and valueless:
        yield f"no value for {listed(valueless)}, where a missing response cannot count as wrong."
    yield from task.notes


def _some(names: Sequence[str]) -> str:
    names = [*dict.fromkeys(names)]
    return listed(names) if len(names) <= 3 else f"{len(names)} tasks ({names[0]}, ...)"
