def prompt(context):
    return "Answer: {{ question }} " + context["vars"]["tone"]


def call_api(prompt, options, context):
    return {"output": {"answer": prompt, "context": [options["config"]["word"], context["vars"]["order"]]}}
