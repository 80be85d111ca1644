"""Words a settings file's first fault for the person who must fix it."""

from pydantic import ValidationError


def first_problem(error: ValidationError) -> str:
    """Such as "top_p is 7, but it should be less than or equal to 1"."""
    problem = error.errors()[0]
    setting = ".".join(map(str, problem["loc"]))
    if not setting:
        return problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        return f"{setting} is missing"
    return f"{setting} is {problem['input']!r:.80}, but {problem['msg'].replace('Input', 'it', 1)}"
