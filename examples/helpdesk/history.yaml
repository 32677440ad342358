# The commits that `kaizen demo --history` plays. Each edit is [file, old text, new text].
- commit: Start measuring
- commit: Route refunds and receipts to billing
  edits: [[prompts/routing.md, "invoice, charge, card", "invoice, charge, card, refund, receipt"]]
  evaluate: true
- commit: Reword the instruction
  edits: [[prompts/routing.md, Send each message, Always send each message]]
  evaluate: true
- commit: Route lock-outs, and drop the word password
  edits: [[prompts/routing.md, "password, log in", "locked, two-factor, log in"]]
  evaluate: true
- commit: Put the word password back
  edits: [[prompts/routing.md, "locked, two-factor", "password, locked, two-factor"]]
  evaluate: true
- commit: Route slow pages and tracking numbers
  edits:
    - [prompts/routing.md, "error, broken", "error, broken, freezes, slow"]
    - [prompts/routing.md, "parcel, courier", "parcel, tracking, courier"]
  evaluate: true
- commit: Tidy the trial check
  edits: [[helpdesk.py, days <= TRIAL_DAYS, days < TRIAL_DAYS]]
