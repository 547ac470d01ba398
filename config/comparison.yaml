# The experiments that `nav-rl compare` runs. A method is a set of `nav-rl train` settings.
seeds: 3
targets: 5
step_limit: 200

# Global average pooling (encoder_grid: 1) reduces the cost of an update.
shared: {guidance: "off", encoder_grid: 1, simulators: 8, episode_steps: 100}

methods:
  DQN: &dqn {algo: dqn, dueling: false}
  DQN without replay: {<<: *dqn, replay: 0}
  DQN without a target network: {<<: *dqn, target_period: 0}
  Double DQN: {<<: *dqn, double: true}
  Dueling DQN: {<<: *dqn, dueling: true}
  prioritized replay: {<<: *dqn, prioritized: true}
  hindsight goals: {<<: *dqn, hindsight: 0.5}
  auxiliary head: {<<: *dqn, network: auxiliary}
  progress shaping: {<<: *dqn, shaping: 0.1}
  DRQN: {<<: *dqn, network: recurrent, history: 4}
  h-DQN: {<<: *dqn, algo: h-dqn}
  h-DQN with hindsight goals: {<<: *dqn, algo: h-dqn, hindsight: 0.5}
  linear Q: {<<: *dqn, network: linear, replay: 0, target_period: 0, learning_rate: 0.01}
  tabular Q-learning: {algo: q-table, epsilon: 0.3}
  value iteration (guided): {algo: value-iteration, guidance: "on"}
  policy iteration (guided): {algo: policy-iteration, guidance: "on"}
  A3C: &a3c {algo: a3c, workers: 1}
  published siamese A3C: {preset: zhu2017}
  default recipe (guided): {<<: *a3c, guidance: "on"}
  guided pre-training: {<<: *a3c, guidance: pretrain}
  loop breaking: {<<: *a3c, break_loops: true}
  critic from dynamic programming: {<<: *a3c, exact_critic: true}
  image to position: {<<: *a3c, network: image-to-position}
  history of 4 frames: {<<: *dqn, history: 4}
  panorama: {<<: *dqn, state: panorama}
  true pose: {<<: *dqn, state: pose}
  true position: {<<: *dqn, state: position}
  4 stacked frames with flicker: {<<: *dqn, flicker: 0.5, history: 4}
  1 frame with flicker: {<<: *dqn, flicker: 0.5}
  DRQN with flicker: {<<: *dqn, flicker: 0.5, network: recurrent, history: 4}

studies:
  - &study
    question: Which algorithm performs best?
    note: >
      Guided methods use frontier exploration, and shortest paths over the discovered transitions. The others
      use only the reward. Value iteration and policy iteration stop once they have tried every transition.
      The published method was designed for 100 million frames. A Q network is epsilon-greedy with epsilon
      0.01, so its best ratio is about 1.02. One wrong action can keep it in a loop until the step limit, so
      its ranges are wide.
    scenes: [bathroom]
    frames: 12000
    methods:
      - DQN
      - DQN without replay
      - DQN without a target network
      - Double DQN
      - Dueling DQN
      - prioritized replay
      - hindsight goals
      - auxiliary head
      - progress shaping
      - DRQN
      - h-DQN
      - linear Q
      - tabular Q-learning
      - A3C
      - published siamese A3C
      - value iteration (guided)
      - policy iteration (guided)
      - default recipe (guided)
  - <<: *study
    question: Which modifications improve A3C?
    note: Skov (2018) proposed these modifications, but did not test them.
    methods: [A3C, guided pre-training, loop breaking, critic from dynamic programming, image to position]
  - <<: *study
    question: Panorama or history?
    note: >
      All are DQN. The panorama and the true position use compass actions, so they have a quarter of the
      states and shorter paths. Each ratio uses the shortest path in the method's own action space.
    methods: [history of 4 frames, panorama, DQN, true pose, true position]
  - <<: *study
    question: Does Double DQN reduce overestimation?
    note: >
      The bias is measured on the final model. Where DQN's bias is near zero, Double DQN underestimates.
    measure: value_bias
    methods: [DQN, Double DQN]
  - <<: *study
    question: Is DRQN robust when half the frames are blank?
    note: Frames are dropped in both training and evaluation. The last two rows have no flicker.
    methods: [4 stacked frames with flicker, DRQN with flicker, 1 frame with flicker, history of 4 frames, DRQN]
  - question: Does h-DQN improve on DQN in a multi-room scene?
    scenes: [flat]
    frames: 32000
    methods: [DQN, h-DQN, hindsight goals, h-DQN with hindsight goals]
