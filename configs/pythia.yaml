# harness run --config configs/pythia.yaml
model: hf
model_args:
  pretrained: EleutherAI/pythia-160m
  dtype: float32
tasks: [babi_fresh]
num_fewshot: 2
subset: 60
gen_kwargs:
  max_gen_toks: 16
