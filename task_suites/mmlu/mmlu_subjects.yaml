dataset_path: cais/mmlu
test_split: test
fewshot_split: dev
fewshot_config:
  sampler: first_n
output_type: multiple_choice
description: "The following are multiple choice questions (with answers) about {{subject|replace('_', ' ')}}.\n\n"
doc_to_text: "{{question.strip()}}\nA. {{choices[0]}}\nB. {{choices[1]}}\nC. {{choices[2]}}\nD. {{choices[3]}}\nAnswer:"
doc_to_choice: [A, B, C, D]
doc_to_target: answer
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
metadata:
  version: 1.0
family:
  - {task: mmlu_formal_logic, dataset_name: formal_logic, task_alias: formal_logic, tag: mmlu_humanities_tasks}
  - {task: mmlu_high_school_european_history, dataset_name: high_school_european_history, task_alias: high_school_european_history, tag: mmlu_humanities_tasks}
  - {task: mmlu_high_school_us_history, dataset_name: high_school_us_history, task_alias: high_school_us_history, tag: mmlu_humanities_tasks}
  - {task: mmlu_high_school_world_history, dataset_name: high_school_world_history, task_alias: high_school_world_history, tag: mmlu_humanities_tasks}
  - {task: mmlu_international_law, dataset_name: international_law, task_alias: international_law, tag: mmlu_humanities_tasks}
  - {task: mmlu_jurisprudence, dataset_name: jurisprudence, task_alias: jurisprudence, tag: mmlu_humanities_tasks}
  - {task: mmlu_logical_fallacies, dataset_name: logical_fallacies, task_alias: logical_fallacies, tag: mmlu_humanities_tasks}
  - {task: mmlu_moral_disputes, dataset_name: moral_disputes, task_alias: moral_disputes, tag: mmlu_humanities_tasks}
  - {task: mmlu_moral_scenarios, dataset_name: moral_scenarios, task_alias: moral_scenarios, tag: mmlu_humanities_tasks}
  - {task: mmlu_philosophy, dataset_name: philosophy, task_alias: philosophy, tag: mmlu_humanities_tasks}
  - {task: mmlu_prehistory, dataset_name: prehistory, task_alias: prehistory, tag: mmlu_humanities_tasks}
  - {task: mmlu_professional_law, dataset_name: professional_law, task_alias: professional_law, tag: mmlu_humanities_tasks}
  - {task: mmlu_world_religions, dataset_name: world_religions, task_alias: world_religions, tag: mmlu_humanities_tasks}

  - {task: mmlu_business_ethics, dataset_name: business_ethics, task_alias: business_ethics, tag: mmlu_other_tasks}
  - {task: mmlu_clinical_knowledge, dataset_name: clinical_knowledge, task_alias: clinical_knowledge, tag: mmlu_other_tasks}
  - {task: mmlu_college_medicine, dataset_name: college_medicine, task_alias: college_medicine, tag: mmlu_other_tasks}
  - {task: mmlu_global_facts, dataset_name: global_facts, task_alias: global_facts, tag: mmlu_other_tasks}
  - {task: mmlu_human_aging, dataset_name: human_aging, task_alias: human_aging, tag: mmlu_other_tasks}
  - {task: mmlu_management, dataset_name: management, task_alias: management, tag: mmlu_other_tasks}
  - {task: mmlu_marketing, dataset_name: marketing, task_alias: marketing, tag: mmlu_other_tasks}
  - {task: mmlu_medical_genetics, dataset_name: medical_genetics, task_alias: medical_genetics, tag: mmlu_other_tasks}
  - {task: mmlu_miscellaneous, dataset_name: miscellaneous, task_alias: miscellaneous, tag: mmlu_other_tasks}
  - {task: mmlu_nutrition, dataset_name: nutrition, task_alias: nutrition, tag: mmlu_other_tasks}
  - {task: mmlu_professional_accounting, dataset_name: professional_accounting, task_alias: professional_accounting, tag: mmlu_other_tasks}
  - {task: mmlu_professional_medicine, dataset_name: professional_medicine, task_alias: professional_medicine, tag: mmlu_other_tasks}
  - {task: mmlu_virology, dataset_name: virology, task_alias: virology, tag: mmlu_other_tasks}

  - {task: mmlu_econometrics, dataset_name: econometrics, task_alias: econometrics, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_high_school_geography, dataset_name: high_school_geography, task_alias: high_school_geography, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_high_school_government_and_politics, dataset_name: high_school_government_and_politics, task_alias: high_school_government_and_politics, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_high_school_macroeconomics, dataset_name: high_school_macroeconomics, task_alias: high_school_macroeconomics, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_high_school_microeconomics, dataset_name: high_school_microeconomics, task_alias: high_school_microeconomics, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_high_school_psychology, dataset_name: high_school_psychology, task_alias: high_school_psychology, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_human_sexuality, dataset_name: human_sexuality, task_alias: human_sexuality, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_professional_psychology, dataset_name: professional_psychology, task_alias: professional_psychology, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_public_relations, dataset_name: public_relations, task_alias: public_relations, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_security_studies, dataset_name: security_studies, task_alias: security_studies, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_sociology, dataset_name: sociology, task_alias: sociology, tag: mmlu_social_sciences_tasks}
  - {task: mmlu_us_foreign_policy, dataset_name: us_foreign_policy, task_alias: us_foreign_policy, tag: mmlu_social_sciences_tasks}

  - {task: mmlu_abstract_algebra, dataset_name: abstract_algebra, task_alias: abstract_algebra, tag: mmlu_stem_tasks}
  - {task: mmlu_anatomy, dataset_name: anatomy, task_alias: anatomy, tag: mmlu_stem_tasks}
  - {task: mmlu_astronomy, dataset_name: astronomy, task_alias: astronomy, tag: mmlu_stem_tasks}
  - {task: mmlu_college_biology, dataset_name: college_biology, task_alias: college_biology, tag: mmlu_stem_tasks}
  - {task: mmlu_college_chemistry, dataset_name: college_chemistry, task_alias: college_chemistry, tag: mmlu_stem_tasks}
  - {task: mmlu_college_computer_science, dataset_name: college_computer_science, task_alias: college_computer_science, tag: mmlu_stem_tasks}
  - {task: mmlu_college_mathematics, dataset_name: college_mathematics, task_alias: college_mathematics, tag: mmlu_stem_tasks}
  - {task: mmlu_college_physics, dataset_name: college_physics, task_alias: college_physics, tag: mmlu_stem_tasks}
  - {task: mmlu_computer_security, dataset_name: computer_security, task_alias: computer_security, tag: mmlu_stem_tasks}
  - {task: mmlu_conceptual_physics, dataset_name: conceptual_physics, task_alias: conceptual_physics, tag: mmlu_stem_tasks}
  - {task: mmlu_electrical_engineering, dataset_name: electrical_engineering, task_alias: electrical_engineering, tag: mmlu_stem_tasks}
  - {task: mmlu_elementary_mathematics, dataset_name: elementary_mathematics, task_alias: elementary_mathematics, tag: mmlu_stem_tasks}
  - {task: mmlu_high_school_biology, dataset_name: high_school_biology, task_alias: high_school_biology, tag: mmlu_stem_tasks}
  - {task: mmlu_high_school_chemistry, dataset_name: high_school_chemistry, task_alias: high_school_chemistry, tag: mmlu_stem_tasks}
  - {task: mmlu_high_school_computer_science, dataset_name: high_school_computer_science, task_alias: high_school_computer_science, tag: mmlu_stem_tasks}
  - {task: mmlu_high_school_mathematics, dataset_name: high_school_mathematics, task_alias: high_school_mathematics, tag: mmlu_stem_tasks}
  - {task: mmlu_high_school_physics, dataset_name: high_school_physics, task_alias: high_school_physics, tag: mmlu_stem_tasks}
  - {task: mmlu_high_school_statistics, dataset_name: high_school_statistics, task_alias: high_school_statistics, tag: mmlu_stem_tasks}
  - {task: mmlu_machine_learning, dataset_name: machine_learning, task_alias: machine_learning, tag: mmlu_stem_tasks}
