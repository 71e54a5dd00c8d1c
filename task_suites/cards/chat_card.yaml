group: chat_card
task:
  # lm-eval's reply lengths for these two would cut a reasoning model off.
  - task: mmlu_pro
    generation_kwargs: {until: ["Question:"], max_gen_toks: 16384}
    fit_window: true
  - task: ifeval
    generation_kwargs: {until: [], max_gen_toks: 16384}
    fit_window: true
  - {task: gpqa_diamond, optional: true}
  - bbh_chat
  - math500
  # lm-eval's prompt asks for no form of answer.
  - task: aime25
    doc_to_text: "{{problem}}\n\nWork through the problem, then put your final answer in \\boxed{}."
    generation_kwargs: {until: [], max_gen_toks: 32768}
  - {task: humaneval_chat, optional: true}
main_metrics:
  mmlu_pro: exact_match,final-answer
  ifeval: prompt_level_strict_acc
  gpqa_diamond: acc
  bbh_chat: exact_match
  math500: math_verify
  aime25: math_verify
  humaneval_chat: pass@1
metadata:
  version: 1.0
  description: A chat or reasoning model's card
