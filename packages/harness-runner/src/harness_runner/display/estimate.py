"""What a run would cost, from its prompts alone."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness_config import EvaluatorConfig, Ruler, estimate_tokens
from harness_models import Decoding, Generate, estimate_prompt_tokens
from harness_runner.display.notes import money
from harness_runner.evaluation.asking import roles
from harness_runner.evaluation.asking.generation import generation_layers
from harness_runner.results.costs import price_of
from harness_tasks import Example, GenerationQuery, Registry, Task, role_prompts


class Estimate:
    def __init__(self, config: EvaluatorConfig) -> None:
        self._config = config
        self._model, self._judge = Counter[str](), Counter[str]()

    def add(self, task: Task, examples: Sequence[Example], registry: Registry) -> None:
        spec, config = task.spec, task.config
        layers = generation_layers(spec, config, bool(config.apply_chat_template), Ruler)
        decoding = Decoding.from_kwargs(*layers) if spec.kind.generates else Decoding()
        draws = spec.repeats if decoding.temperature else 1
        judgement = config.judge_model_args.get("max_gen_toks") or roles.REPLY_TOKENS
        for example in examples:
            for query in example.queries:
                if isinstance(query, GenerationQuery):
                    read = estimate_prompt_tokens(Generate(query.prompt, decoding))
                    self._model.update(
                        requests=draws, read=draws * read, written=draws * decoding.max_tokens
                    )
                else:
                    self._model.update(requests=1, read=estimate_tokens("".join(query)))
        for prompt in role_prompts(spec, registry, examples).get("judge", []) * draws:
            self._judge.update(requests=1, read=estimate_tokens(str(prompt)), written=judgement)

    def lines(self) -> Iterator[str]:
        config = self._config
        for who, counts, prices in (
            ("Model", self._model, config.prices),
            ("Judge", self._judge, config.judge_prices),
        ):
            if counts:
                read, written = counts["read"], counts["written"]
                replies = ", plus the replies," if who == "Judge" else ""
                tokens = f"about {read:,} tokens in{replies} and at most {written:,} out"
                line = f"{who}: {counts['requests']:,} requests; {tokens}"
                if prices:
                    least, most = (money(price_of(read, out, prices)) for out in (0, written))
                    line += f"; cost about {least}" + (f" to {most}" if most != least else "")
                yield f"{line}."
