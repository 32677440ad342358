def get_assert(output, context):
    return {"pass": len(output) <= context["config"]["most"], "score": 0.5, "reason": "Measured."}
