import sys

import pytest

from leaktight.core import format_command


@pytest.mark.parametrize(
    ("word", "posix", "windows"),
    [
        ("in/a.csv", "in/a.csv", "in/a.csv"),
        ("in\\a.csv", "'in\\a.csv'", "in\\a.csv"),
        ("R&D, net", "'R&D, net'", '"R&D, net"'),
        ("it's $(x)", "'it'\"'\"'s $(x)'", "'it''s $(x)'"),
    ],
)
def test_argument_is_quoted_for_platform_shell(monkeypatch, word, posix, windows):
    for platform, quoted in (("darwin", posix), ("win32", windows)):
        with monkeypatch.context() as patched:
            patched.setattr(sys, "platform", platform)
            assert format_command(["--drop", word]) == f"--drop {quoted}"
