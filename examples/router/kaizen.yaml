name: router
agent: {model: "anthropic:claude-haiku-5-5", system: prompts/system.md}
prompts: [prompts/system.md]
cases: cases.csv
