include: mbpp.yaml
task: mbpp_chat
tag: [chat]
doc_to_text: "{{text}}\n\nThe Python code must pass these tests:\n\n```python\n{{test_list[:3]|join('\n')}}\n```\n\nThink it through if you need to, then give all the code in one code block."
num_fewshot: 0
fewshot_config:
  split: prompt
  sampler: first_n
  doc_to_target: "```python\n{{code}}\n```"
generation_kwargs: {until: [], max_gen_toks: 16384}
fit_window: true
filter_list:
  - name: none
    filter: [{function: code_block}, {function: take_first}]
metric_list:
  - {metric: run_code, name: pass@1, program: "{{reply}}\n{{test_setup_code}}\n{{target}}"}
metadata:
  version: 1.0
  description: MBPP for chat models, run against tests
  documents: 500
