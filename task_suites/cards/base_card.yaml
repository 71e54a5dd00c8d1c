group: base_card
task:
  - {task: mmlu, num_fewshot: 5}
  - {task: arc_challenge, num_fewshot: 25}
  - {task: hellaswag, num_fewshot: 10}
  - {task: winogrande, num_fewshot: 5}
  - {task: drop, num_fewshot: 3}
  - {task: gsm8k, num_fewshot: 5}
  - {task: humaneval, optional: true}
  - {task: mbpp, num_fewshot: 3, optional: true}
main_metrics:
  mmlu: acc
  arc_challenge: acc_norm
  hellaswag: acc_norm
  winogrande: acc
  drop: f1
  gsm8k: exact_match,final-answer
  humaneval: pass@1
  mbpp: pass_at_1
metadata:
  version: 1.0
  description: A pretrained model's card, with the customary shots
