"""The commands, logs and importers of Kaizen Agent and KaizenAI. docs/migrating.md says what differs."""
