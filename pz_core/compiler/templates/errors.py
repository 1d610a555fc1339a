"""The mistakes that pz itself finds in a template. The renderer adds the file and the line."""

RAW_HINT = "if these braces are SQL, wrap them in {% raw %} ... {% endraw %}"


class RenderError(Exception):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


class OverLimit(RenderError):
    """The template has passed one of the limits in docs/reference/limits.md."""


class EmptyInText(RenderError):
    """`line` is given when it is found in the finished output, where no traceback tells it."""

    def __init__(self, line: int | None = None) -> None:
        message = "an empty value stands in a text, where it would be spelt NULL or None"
        hint = (
            "give the var a value, as in label: '' for the empty text; "
            "or write {{ var('label') | literal }} with no quotes, to get a real NULL"
        )
        super().__init__(message, hint)
        self.line = line
