include: arc_easy.yaml
task: arc_challenge
dataset_name: ARC-Challenge
