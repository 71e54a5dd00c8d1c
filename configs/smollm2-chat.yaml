# harness run --config configs/smollm2-chat.yaml
model: hf
model_args:
  pretrained: HuggingFaceTB/SmolLM2-135M-Instruct
  dtype: float32
apply_chat_template: true
tasks: [babi_fresh]
num_fewshot: 2
subset: 60
gen_kwargs:
  max_gen_toks: 16
