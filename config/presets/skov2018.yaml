# The task on the kitchen grid of Skov (2018): use it with --scene grid and any --algo.
state: position
targets: 1
discount: 0.9
step_cost: 0.05
