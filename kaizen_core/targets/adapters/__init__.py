"""The built-in adapters, which turn a test runner's command into one case for each test."""
