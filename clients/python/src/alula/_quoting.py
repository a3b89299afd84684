"""Names and text as SQL. A backslash has no special meaning in either."""


def quote_name(*parts: str | None) -> str:
    """A qualified name, without the parts that are None."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts if part is not None)


def quote_text(text: str) -> str:
    literal = "'" + text.replace("'", "''") + "'"
    if "\0" in text:
        # The driver takes a statement as a C string, which ends at a NUL.
        return "(" + literal.replace("\0", "' || chr(0) || '") + ")"
    return literal
