name: helpdesk
agent: {module: helpdesk, method: answer}
cases: [cases.jsonl]
variants:
  small: {env: {HELPDESK_MODEL: simulated-small}}
  large: {env: {HELPDESK_MODEL: simulated-large}}
model:
  judge_model: simulated_judge:Judge
  prices:  # Made up, as the models are.
    simulated-small: {input: 1, output: 5}
    simulated-medium: {input: 3, output: 15}
    simulated-large: {input: 10, output: 50}
gate: {control_seconds: 0}  # As for a costly suite: the control sample rotates.
fixer:
  command: [python3, simulated_proposer.py]
  locked: [simulated_*.py]
  sandbox: false  # This agent only computes, so its edits can run anywhere with no set-up.
