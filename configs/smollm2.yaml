# harness run --config configs/smollm2.yaml
model: hf
model_args:
  pretrained: HuggingFaceTB/SmolLM2-135M
  dtype: float32
tasks: [babi_fresh]
num_fewshot: 2
subset: 60
gen_kwargs:
  max_gen_toks: 16
