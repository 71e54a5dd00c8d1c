dataset_path: TIGER-Lab/MMLU-Pro
test_split: test
fewshot_split: validation
num_fewshot: 5
output_type: generate_until
description: "The following are multiple choice questions (with answers) about {{category}}. Think step by step and then finish your answer with \"the answer is (X)\" where X is the correct letter choice.\n"
doc_to_text: "Question:\n{{question}}\nOptions:\n{% for option in options[:10] %}{{'ABCDEFGHIJ'[loop.index0]}}. {{option.strip()}}\n{% endfor %}Answer: Let's think step by step."
doc_to_target: answer
fewshot_config:
  sampler: first_n
  doc_to_target: "{{cot_content.replace(\"A: Let's think step by step. \", '')}}"
generation_kwargs:
  until: ["Question:"]
  max_gen_toks: 2048
  do_sample: false
  temperature: 0.0
filter_list:
  - name: custom-extract
    filter:
      - {function: regex, regex_pattern: 'answer is \(?([A-J])\)?'}
      - {function: take_first}
  - name: final-answer
    filter:
      - {function: answer_letter, column: options, asked: sentence}
      - {function: take_first}
metric_list:
  - {metric: exact_match, ignore_case: true, ignore_punctuation: true}
family:
  - task: mmlu_pro_biology
    task_alias: biology
    where: {category: biology}
    metadata: {version: 3.1, documents: 717, description: MMLU-Pro's biology questions}
  - task: mmlu_pro_business
    task_alias: business
    where: {category: business}
    metadata: {version: 3.1, documents: 789, description: MMLU-Pro's business questions}
  - task: mmlu_pro_chemistry
    task_alias: chemistry
    where: {category: chemistry}
    metadata: {version: 3.1, documents: 1132, description: MMLU-Pro's chemistry questions}
  - task: mmlu_pro_computer_science
    task_alias: computer_science
    where: {category: computer science}
    metadata: {version: 3.1, documents: 410, description: MMLU-Pro's computer science questions}
  - task: mmlu_pro_economics
    task_alias: economics
    where: {category: economics}
    metadata: {version: 3.1, documents: 844, description: MMLU-Pro's economics questions}
  - task: mmlu_pro_engineering
    task_alias: engineering
    where: {category: engineering}
    metadata: {version: 3.1, documents: 969, description: MMLU-Pro's engineering questions}
  - task: mmlu_pro_health
    task_alias: health
    where: {category: health}
    metadata: {version: 3.1, documents: 818, description: MMLU-Pro's health questions}
  - task: mmlu_pro_history
    task_alias: history
    where: {category: history}
    metadata: {version: 3.1, documents: 381, description: MMLU-Pro's history questions}
  - task: mmlu_pro_law
    task_alias: law
    where: {category: law}
    metadata: {version: 3.1, documents: 1101, description: MMLU-Pro's law questions}
  - task: mmlu_pro_math
    task_alias: math
    where: {category: math}
    metadata: {version: 3.1, documents: 1351, description: MMLU-Pro's math questions}
  - task: mmlu_pro_other
    task_alias: other
    where: {category: other}
    metadata: {version: 3.1, documents: 924, description: MMLU-Pro's other questions}
  - task: mmlu_pro_philosophy
    task_alias: philosophy
    where: {category: philosophy}
    metadata: {version: 3.1, documents: 499, description: MMLU-Pro's philosophy questions}
  - task: mmlu_pro_physics
    task_alias: physics
    where: {category: physics}
    metadata: {version: 3.1, documents: 1299, description: MMLU-Pro's physics questions}
  - task: mmlu_pro_psychology
    task_alias: psychology
    where: {category: psychology}
    metadata: {version: 3.1, documents: 798, description: MMLU-Pro's psychology questions}
