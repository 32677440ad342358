"""What promptfoo's templates, prompts and providers mean. Its dialect, its target and its checks share these."""
