"""Finds the tool calls that a model wrote in its text, where the agent's own code may parse and run them."""

import re

_NAME = r"([A-Za-z_][\w.-]{0,100})"
_HAS_ARGUMENTS = re.compile(r"""["'](arguments|args|parameters|params|input)["']\s*:""")
_NAMED_IN_JSON = re.compile(rf"""["']name["']\s*:\s*["']{_NAME}["']""")
_CALLS = re.compile(
    rf"""["'](?:next_)?(?:tool|function|action|command)(?:_?name)?["']\s*:\s*["']{_NAME}["']
    | ^[ *]*(?:action|tool|function)[ *]*:[ *`]*{_NAME}[ *`]*(?:$|[(\[{{:])
    | <(?:function=|invoke\ name="|tool_name>){_NAME}
    | <{_NAME}(?:>\s*(?:<\w+>|\{{)|\ \w+="[^"]*"[^<>]*/>)  # A tag that holds arguments.
    | ^[ `\[]*(?:\w+\ =\ )?{_NAME}\(.*\)[ `\];]*$""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def written_calls(text: str) -> set[str]:
    """The names of what is called, in JSON, in XML, after `Action:` or as a line of code."""
    names = {found[found.lastindex or 0] for found in _CALLS.finditer(text)}
    return names | set(_NAMED_IN_JSON.findall(text) if _HAS_ARGUMENTS.search(text) else ())
