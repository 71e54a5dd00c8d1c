"""Findings in words. This is the last step, and nothing reads its text again."""

from collections.abc import Callable, Iterator, Sequence

from harness_config.text import printable_lines
from harness_runner.results.verdicts import OPENINGS, Figures, Finding, Verdict, gravest
from harness_runner.results.words import documents

# Each follows the name of the task or group. They go by a finding's cause.
_SENTENCES = {
    "meets_bound": "{score} {value} meets {rule}{part}",
    "breaks_bound": "{score} is {value}, {side} {rule}{part}",
    "may_break_bound": "{score} {value} may yet break {rule}",
    "meets_bound_by_loss": "{score} {value} meets {rule} only because documents were lost{part}",
    "significant_drop": "{score} is significantly worse than the baseline",
    "breaks_rule": "{score} breaks {rule}",
    "collapse": "{score} has collapsed{where}",
    "meets_rule": "{moved} meets {rule}",
    "same_responses": "{moved}, with the same responses",
    "every_document": "{moved}, on every document",
    "drop_ruled_out": "{moved}, and a drop beyond {possible:.4f} is ruled out",
    "may_break_rule": "{moved} may break {rule}",
    "may_have_dropped": "{moved} may be down by more than the tolerance of {allowed:.4g}",
    "left_to_group": "{moved} may be down by more than the tolerance of {allowed:.4g}",
    "may_have_collapsed": "{moved} may be down by more than {allowed:.4g}{where}, a collapse",
    "slice_not_reached": "has no {score} for {subject} yet",
    "passed_with_group": "with its group {subject}",
    "group_did_not_pass": "has too few documents to tell, and its group {subject} did not pass",
    "not_gated": "{moved}",
    "new_score": "the baseline has no {score}",
    "no_value_yet": "has no value for {score} yet",
    "baseline_unscored": "{score} can be compared on only {scored}",
    "not_finite": "{score} is infinite, here or in the baseline, so it cannot be judged",
    "no_score": "gave no {score} for its rule {rule}",
    "score_gone": "gave no {score}, which the baseline has",
    "documents_lost": "has no {score} for {lost} that the baseline scored: documents were lost",
    "no_direction": "{score} is untested: it lacks higher_is_better",
    "cannot_fail": "{score} runs from 0 to 1, so {rule} can never fail; one point is 0.01",
    "skipped": "has a gate, but was skipped",
    "partial_group": "has a gate, but no score from {subject}",
    "stale": "cannot be compared with {baseline}",
}


def verdict_on(name: str, findings: Sequence[Finding], scrub: Callable[[str], str]) -> Verdict:
    """The gravest finding decides. Inconclusive ones are told only where none is graver."""
    findings = sorted(findings, key=lambda found: [*OPENINGS].index(found.outcome))
    outcome, first = gravest(findings), findings[0]
    if outcome == "pass":
        told = findings[:1] if first.cause == "passed_with_group" else findings
        text = "; ".join(dict.fromkeys(map(_sentence, told)))
        joint = " " if first.cause == "passed_with_group" else ": "
        return Verdict(outcome, printable_lines(scrub(f"passed{joint}{text}.")), tuple(findings))
    told = [found for found in findings if found.outcome not in ("pass", "inconclusive")]
    if not told:
        told = [found for found in findings if found.outcome == "inconclusive"]
        told = told[:1] if first.cause == "group_did_not_pass" else told
    paragraphs = [[f"{OPENINGS[f.outcome]}: {name} {_sentence(f)}", *_details(f)] for f in told]
    paragraphs[0][1:1] = [_sentence(found) for found in findings if found.cause == "not_gated"]
    text = "\n".join(dict.fromkeys(map("\n  ".join, paragraphs)))
    return Verdict(outcome, printable_lines(scrub(text)), tuple(findings))


def _sentence(found: Finding) -> str:
    figures, rule = found.figures or Figures(value=0, scored=0), found.rule
    is_near = rule and 0 < abs(figures.value - rule.limit) <= 1e-4
    whole = figures.scored + figures.unscored
    return _SENTENCES[found.cause].format(
        score=found.label,
        rule=rule,
        value=f"{figures.value:.8g}" if is_near else f"{figures.value:.4f}",
        side="below" if rule and rule.bound == "min" else "above",
        part=f" ({figures.scored} of {whole} documents scored)" if figures.unscored else "",
        moved=_movement(found.label, figures),
        allowed=figures.allowed_drop,
        possible=max(figures.possible_drop or 0, 0),
        scored=documents(figures.scored),
        lost=documents(figures.lost),
        subject=found.subject,
        where=f" for {found.subject}" if found.subject else "",
        baseline=found.baseline,
    )


def _details(found: Finding) -> Iterator[str]:
    figures = found.figures
    if figures and found.cause == "breaks_bound":
        error = "" if figures.stderr is None else f"standard error {figures.stderr:.4f}, "
        yield error + documents(figures.scored)
    elif figures and found.outcome == "regression":
        yield from _regression(found, figures)
    elif figures and found.outcome == "inconclusive" and figures.available:
        yield _what_would_settle(figures, figures.available)
    elif found.cause == "meets_bound_by_loss":
        yield "The scorer gave them no value, so they count as failures."
    elif found.cause == "baseline_unscored":
        yield "The baseline left most documents unscored. Rescore it, or save a new one."
    yield from found.evidence
    if found.outcome == "stale":
        yield "If the change is meant, save a new baseline."


def _regression(found: Finding, figures: Figures) -> Iterator[str]:
    """The interval has the test's own level."""
    ends = "{:+.4f} to {:+.4f}".format(*figures.interval) if figures.interval else "n/a"
    level = 100 - 200 * (figures.alpha or 0)
    yield f"baseline:   {figures.before:.4f}  ({found.baseline})"
    yield f"now:        {figures.value:.4f}{_left_out(figures)}"
    yield f"difference: {_difference(figures):+.4f}  ({level:.4g}% interval {ends})"
    if found.cause == "significant_drop":
        yield f"{figures.test}, one-sided: p = {figures.p_value:.2g}, threshold {figures.alpha:.2g}"
    if figures.worse:
        worse, better = "got worse", "got better"
        if figures.is_right_or_wrong:
            worse, better = "went from right to wrong", "from wrong to right"
        share = f"{figures.worse:,} of {documents(figures.scored)}"
        yield f"{share} {worse}, and {figures.better:,} {better}:"


def _what_would_settle(figures: Figures, total: int) -> str:
    if figures.test is None and figures.scored > 1:
        return "It cannot be resampled, so it has no test. Set max_drop."
    too_few, needed = f"{documents(figures.scored)} are too few to tell.", figures.needed
    if needed == total:
        return f"{too_few} All {total:,} would settle it."
    if needed and needed < total:
        return f"{too_few} About {needed:,} would settle it."
    more = f"About {needed:,} would settle it, but there" if needed else "There"
    return f"{too_few} {more} are only {total:,}: add some, or set max_drop."


def _movement(score: str, figures: Figures) -> str:
    moved = f"{_difference(figures):+.4f}"
    if not figures.is_bounded and figures.before:
        moved += f", or {_difference(figures) / abs(figures.before):+.1%},"
    return f"{score} {figures.value:.4f} ({moved} on the baseline{_left_out(figures)})"


def _difference(figures: Figures) -> float:
    return 0.0 if figures.value == figures.before else figures.value - (figures.before or 0)


def _left_out(figures: Figures) -> str:
    if figures.lost and figures.lost_are_wrong:
        return f", counting as wrong {documents(figures.lost)} lost by the scorer"
    return f", without {documents(figures.unscored)} left unscored" if figures.unscored else ""
