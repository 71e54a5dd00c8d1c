task: gsm8k
tag: [math_word_problems]
dataset_path: openai/gsm8k
dataset_name: main
training_split: train
fewshot_split: train
test_split: test
num_fewshot: 5
output_type: generate_until
doc_to_text: "Question: {{question}}\nAnswer:"
doc_to_target: "{{answer}}"
generation_kwargs:
  until: ["Question:", "</s>", "<|im_end|>"]
  do_sample: false
  temperature: 0.0
filter_list:
  - name: strict-match
    filter:
      - {function: regex, regex_pattern: '#### (\-?[0-9\.\,]+)'}
      - {function: take_first}
  - name: flexible-extract
    filter:
      - {function: regex, regex_pattern: '(-?[$0-9.,]{2,})|(-?[0-9]+)', group_select: -1}
      - {function: take_first}
  - name: final-answer
    filter: [{function: answer_number}, {function: take_first}]
metric_list:
  - metric: exact_match
    aggregation: mean
    higher_is_better: true
    ignore_case: true
    ignore_punctuation: false
    # Thousands separators, dollar signs, the worked solution and a closing full stop.
    regexes_to_ignore: [',', '\$', '(?s).*#### ', '\.$']
metadata:
  version: 3.0
  description: Grade-school word problems
  documents: 1319
