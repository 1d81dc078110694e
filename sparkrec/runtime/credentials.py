"""Keeps credentials out of whatever is shown or stored."""

import re

# A value runs to the next space, as a password may hold any of the URL's separators.
_PASSWORD = re.compile(r"""(?i)[?&;]\w*(password|pwd)=(\{.*?\}|".*?"|'.*?'|\S)*""")


def without_credentials(text: str) -> str:
    """Drops each URI's `user:password@`, even a password with slashes, any signed query, and a
    JDBC URL from its `password=` on."""
    text = _PASSWORD.sub("", text)
    text = re.sub(r"(?<!hdfs)://[^/\s@:]*:(?!\d+/[^\s@]*\?)[^\s@]*@([^\s/@]*@)*", "://", text)
    return re.sub(r"(://[^\s?]*)\?\S*=\S*", r"\1", text)
