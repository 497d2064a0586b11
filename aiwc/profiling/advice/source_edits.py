"""Edits the user's own text at the positions of syntax nodes, and formats a change as a unified diff."""

import bisect
import contextlib
import difflib
import functools
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from aiwc.compiler.syntax.tokens import TokenList, split_tokens
from aiwc.compiler.syntax.tree import Node
from aiwc.model.launch import Launch
from aiwc_simulator.errors import AiwcError
from aiwc_simulator.source import Source

_CONTEXT_LINE_COUNT = 1


class EditError(AiwcError):
    """The change cannot be made in the kernel's own file."""


class TextEdit(NamedTuple):
    """Replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


@functools.lru_cache(maxsize=1)
def _split_source(text: str) -> tuple[list[re.Match[str]], list[str], list[int]]:
    """Return each token's match, text and line number. Every rule edits the same source."""
    lexemes = [lexeme for lexeme in split_tokens(text) if lexeme.lastgroup == "token"]
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
    lines = [bisect.bisect_right(line_starts, lexeme.start()) for lexeme in lexemes]
    return lexemes, [lexeme[0] for lexeme in lexemes], lines


class SourceEditor:
    def __init__(self, source: Source, tokens: TokenList) -> None:
        self.text = source.text
        self._starts: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        """By token index. Of a macro's expansion, only the first token has a start and only the last has an end."""
        lexemes, texts, lines = _split_source(source.text)
        index = position = 0
        while index < len(tokens.items):
            token = tokens.items[index]
            written, token_count = token.macro_call or (token.text, 1)
            if token.location.file == source.name and written:
                expected = [lexeme[0] for lexeme in split_tokens(written) if lexeme.lastgroup == "token"]
                first = max(position, bisect.bisect_left(lines, token.location.line))
                candidates = range(first, bisect.bisect_right(lines, token.location.line))
                match = next((at for at in candidates if texts[at : at + len(expected)] == expected), None)
                if match is not None:
                    position = match + len(expected)
                    self._starts[index] = lexemes[match].start()
                    self._ends[index + token_count - 1] = lexemes[position - 1].end()
            index += token_count

    def get_span(self, first: int, last: int) -> tuple[int, int]:
        """Return the character range of the tokens from `first` to `last`, inclusive."""
        if first not in self._starts or last not in self._ends:
            raise EditError("the code is in a macro or a header")
        return self._starts[first], self._ends[last]

    def get_text(self, node: Node) -> str:
        return self.text[slice(*self.get_span(node.first, node.last))]

    def replace_node(self, node: Node, text: str) -> TextEdit:
        return TextEdit(*self.get_span(node.first, node.last), text)

    def get_line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def choose_identifier(self, name: str) -> str:
        """Return `name`, with a numeric suffix if the source already has that identifier."""
        used = set(re.findall(r"\w+", self.text))
        return next(each for each in (name, *(f"{name}{n}" for n in range(2, len(used) + 3))) if each not in used)


def apply_edits(launch: Launch, edits: Iterable[TextEdit]) -> Launch:
    """Return `launch` with the `edits` made in its source. Insertions at one offset keep their order."""
    text, parts, position = launch.source.text, list[str](), 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        if start < position:
            raise EditError("two edits overlap")
        parts += text[position:start], replacement
        position = end
    return replace(launch, source=replace(launch.source, text="".join(parts) + text[position:]))


def _split_lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _read_stored_lines(source: Source) -> list[str]:
    """Return the lines of `source` with the line ends and the byte order mark of its file, which `patch` must match."""
    with contextlib.suppress(OSError, ValueError):
        if source.directory:
            stored = (source.directory / source.name).read_bytes().decode(errors="replace")
            if stored.removeprefix("\ufeff").replace("\r\n", "\n") == source.text:
                return _split_lines(stored)
    return _split_lines(source.text)


def format_diff(source: Source, changed_text: str) -> str:
    stored_lines, changed_lines = _read_stored_lines(source), []
    line_end = "\r\n" if stored_lines[0].endswith("\r\n") else "\n"
    old_lines, new_lines = _split_lines(source.text), _split_lines(changed_text)
    for tag, old_start, old_end, start, end in difflib.SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        edited = [line.replace("\n", line_end) for line in new_lines[start:end]]
        changed_lines += stored_lines[old_start:old_end] if tag == "equal" else edited
    if stored_lines[0].startswith("\ufeff"):
        changed_lines = _split_lines("\ufeff" + "".join(changed_lines).replace(stored_lines[0], stored_lines[0][1:], 1))
    name = "kernel.cl" if source.name.startswith("<") else source.name
    # A tab ends a file name that contains spaces.
    name += "\t" * (" " in name)
    lines = difflib.unified_diff(stored_lines, changed_lines, f"a/{name}", f"b/{name}", n=_CONTEXT_LINE_COUNT)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
