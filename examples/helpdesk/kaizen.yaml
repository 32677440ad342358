name: helpdesk
agent: {module: helpdesk, method: answer}
cases: cases.jsonl
gate: {control_seconds: 0}  # As for a costly suite: the control sample rotates.
fixer: {sandbox: false}  # This agent only computes, so its edits can run anywhere with no set-up.
