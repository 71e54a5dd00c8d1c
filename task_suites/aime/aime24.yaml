task: aime24
tag: [math_word_problems]
dataset_path: Maxwell-Jia/AIME_2024
test_split: train
num_fewshot: 0
output_type: generate_until
doc_to_text: "Question: {{Problem}}\nAnswer:"
doc_to_target: "{{Answer}}"
generation_kwargs:
  until: ["Question:", "</s>", "<|im_end|>", "<|eot_id|>"]
  do_sample: false
  temperature: 0.0
  max_gen_toks: 32768
fit_window: true
metric_list:
  - {metric: math_verify}  # The first decides pass@k and maj@k.
  - {metric: !function literal.exact_match, aggregation: mean, higher_is_better: true}
metadata:
  version: 0.0
  description: The 2024 American Invitational Mathematics Examination
  documents: 30
