task: mbpp
dataset_path: google-research-datasets/mbpp
dataset_name: full
test_split: test
unsafe_code: true
output_type: generate_until
doc_to_text: "You are an expert Python programmer, and here is your task: {{text}} Your code should pass these tests:\n\n{{test_list[:3]|join('\n')}}\n[BEGIN]\n"
doc_to_target: "{{test_list[:3]|join('\n')}}"
target_delimiter: ""
num_fewshot: 3
fewshot_config:
  split: prompt
  sampler: first_n
  fewshot_indices: [1, 2, 3, 4, 5, 6, 7, 8, 9, 0]  # The paper's three examples come first.
  doc_to_target: "{{code}}\n[DONE]"
generation_kwargs:
  until: ["[DONE]"]
  do_sample: false
metric_list:
  - metric: run_code
    name: pass_at_1
    program: "{{reply}}\n{{test_setup_code}}\n{{target}}"
    chat_task: mbpp_chat
metadata:
  version: 1.0
  description: Short Python programs, run against tests
  documents: 500
