task: whereabouts
dataset_path: json
dataset_kwargs:
  data_files:
    test: whereabouts.jsonl
test_split: test
output_type: generate_until
doc_to_text: "{{story}}\nWhere is {{who}}?"
doc_to_target: "{{place}}"
generation_kwargs:
  until: ["\n"]
filter_list:
  - name: ending
    filter:
      - function: last_words
        count: 2
      - function: take_first
metric_list:
  - metric: contains
