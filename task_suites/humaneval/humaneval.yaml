task: humaneval
dataset_path: openai/openai_humaneval
test_split: test
num_fewshot: 0
unsafe_code: true
output_type: generate_until
doc_to_text: "{{prompt}}"
doc_to_target: "{{test}}\ncheck({{entry_point}})"
generation_kwargs:
  until: ["\nclass", "\ndef", "\n#", "\nif", "\nprint"]
  max_gen_toks: 1024
  do_sample: false
filter_list:
  - name: create_test
    filter: [{function: take_first}]
metric_list:
  - metric: run_code
    name: pass@1
    program: "{{prompt}}{{reply}}\n{{target}}"
    chat_task: humaneval_chat
metadata:
  version: 1.0
  description: Python functions to complete, run against tests
  documents: 164
