# Target-driven A3C as published (Zhu et al. 2017). For its variant, add --network siamese-one-head.
algo: a3c
guidance: "off"
network: siamese
encoder: microsoft/resnet-50
history: 4
worker_per_target: true
frames: 100000000
rollout: 5
discount: 0.99
step_cost: 0.01
entropy_weight: 0.01
optimiser: rmsprop
learning_rate: 0.0007
gradient_clip: 40
episode_steps: 10000
