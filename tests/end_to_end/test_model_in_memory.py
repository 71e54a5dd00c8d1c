"""A model from a training loop."""

import pytest

from harness_runner import simple_evaluate

NAME = "distilbert/distilgpt2"


@pytest.fixture(scope="module")
def model():
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(NAME)


def test_it_is_left_as_found_and_scores_as_it_would_from_disk(model, work):
    import torch

    def state():
        modules = [(type(m), m.training, sorted(vars(m))) for m in model.modules()]
        weights = [(p.data_ptr(), p.sum().item(), p.requires_grad) for p in model.parameters()]
        configs = model.config.to_dict(), model.config._attn_implementation
        torchs = torch.get_rng_state().tolist(), torch.is_grad_enabled(), torch.get_num_threads()
        return modules, weights, configs, model.generation_config.to_dict(), torchs

    def responses(*source):
        settings = {"limit": 2, "gen_kwargs": "max_gen_toks=3", "use_cache": "cache.db"}
        samples = simple_evaluate(*source, tasks="odd,sums", include_path="tasks", **settings)
        odd, sums = samples["samples"].values()
        return [r[0][0] for line in odd for r in line["resps"]], [line["resps"] for line in sums]

    model.train().lm_head.eval()
    before = state()
    scores, replies = responses(model)
    assert state() == before
    assert (pytest.approx(scores, abs=1e-3), replies) == responses("hf", f"pretrained={NAME}")

    model(torch.tensor([[1, 2]]), labels=torch.tensor([[1, 2]])).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    assert responses(model)[0] != pytest.approx(scores, abs=1e-3)
