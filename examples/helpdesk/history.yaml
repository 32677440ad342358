# What `kaizen demo --history` plays. Each edit is [file, old text, new text].
# `evaluate` has that command's options, and judges the edits before they are committed. Then the suite is run.
# `then` names what follows: an `outage`, `optimize`, `race` or `fix`.
- commit: Start measuring
- commit: Route refunds and receipts to billing
  edits: [[prompts/routing.md, "invoice, charge, card", "invoice, charge, card, refund, receipt"]]
  evaluate: {}
- commit: Reword the instruction
  edits: [[prompts/routing.md, Send each message, Always send each message]]
  evaluate: {quick: true}
  then: outage
- commit: Route lock-outs, and drop the word password
  edits: [[prompts/routing.md, "password, log in", "locked, two-factor, log in"]]
  evaluate: {}
- commit: Put the word password back, and route slow pages and tracking numbers
  edits:
    - [prompts/routing.md, "locked, two-factor", "password, locked, two-factor"]
    - [prompts/routing.md, "error, broken", "error, broken, freezes, slow"]
    - [prompts/routing.md, "parcel, courier", "parcel, tracking, courier"]
  evaluate: {quick: true}
- commit: Add cases for upset customers
  edits: [[kaizen.yaml, "[cases.jsonl]", "[cases.jsonl, upset.jsonl]"]]
  then: optimize
- commit: Mention the greeting
  edits: [[prompts/routing.md, whose words it uses., "whose words it uses, and greet the customer."]]
  then: race
- commit: Tidy the trial check
  edits: [[helpdesk.py, days <= TRIAL_DAYS, days < TRIAL_DAYS]]
  then: fix
- commit: Shorten the instruction
  edits: [[prompts/routing.md, Always send each message, Send each message]]
  evaluate: {no_worse: true, quick: true}
- commit: Stop greeting the customer twice
  edits: [[prompts/routing.md, ", and greet the customer", ""]]
  evaluate: {no_worse: true, quick: true}
