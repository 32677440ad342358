"""Which files a patch may change, and which of them grade the agent."""
