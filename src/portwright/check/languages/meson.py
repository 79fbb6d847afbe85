"""Parse Meson's language into a Python syntax tree, so that the rules for Python apply to it."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from typing import NamedTuple, TypeVar

# Space or a comment to skip, a string, a word, a two-character operator, or any other byte.
_TOKEN = re.compile(
    rb"(?P<skip>[ \t\r]+|#[^\n]*|\\\r?\n)|f?(?P<text>'''.*?'''|'(?:[^'\\]|\\.)*+')"
    rb"|\w+|[+=!<>]=|.",
    re.DOTALL,
)
_COMPARISONS = {"==": ast.Eq, "!=": ast.NotEq, "in": ast.In, "not": ast.NotIn}
_COMPARING = (*_COMPARISONS, "<", ">", "<=", ">=")
_N = TypeVar("_N", bound=ast.stmt | ast.expr | ast.keyword)


class _MesonToken(NamedTuple):
    """A token with its byte range."""

    text: str
    start: int
    end: int
    is_string: bool = False


class _MesonParser:
    """A recursive descent parser. Only what the rules need is kept: all arithmetic is `+`."""

    def __init__(self, data: bytes) -> None:
        self._lines = [0, *(match.end() for match in re.finditer(rb"\n", data))]
        self._tokens = []
        depth = 0
        for match in _TOKEN.finditer(data):
            text = (match["text"] or match[0]).decode(errors="replace")
            depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
            if not match["skip"] and not (depth and text == "\n"):
                self._tokens.append(_MesonToken(text, *match.span(), bool(match["text"])))
        self._tokens.append(_MesonToken("", len(data), len(data)))
        self._next = 0

    @property
    def _ahead(self) -> str:
        return self._tokens[self._next].text

    def _unexpected(self, token: _MesonToken) -> SyntaxError:
        line = bisect_right(self._lines, token.start)
        return SyntaxError(f"unexpected {token.text or 'end'!r}", ("", line, 0, ""))

    def _take(self, *expected: str) -> _MesonToken:
        token = self._tokens[self._next]
        if not token.text or (expected and token.text not in expected):
            raise self._unexpected(token)
        self._next += 1
        return token

    def _accept(self, text: str) -> bool:
        """Consume the next token if it is `text`."""
        return self._ahead == text and bool(self._take())

    def _with_position(self, node: _N, first: int) -> _N:
        """Give a node the position of the tokens from `first` to the last consumed."""
        start, end = self._tokens[first].start, self._tokens[self._next - 1].end
        node.lineno = bisect_right(self._lines, start)
        node.end_lineno = last = bisect_right(self._lines, end)
        node.col_offset = start - self._lines[node.lineno - 1]
        node.end_col_offset = end - self._lines[last - 1]
        return node

    def block(self, *ends: str) -> list[ast.stmt]:
        """Parse statements up to one of the tokens in `ends`, which is not consumed."""
        body = []
        while self._ahead not in ends:
            if not self._accept("\n"):
                first = self._next
                body.append(self._with_position(self._statement(), first))
        return body

    def _conditional(self) -> ast.If:
        first = self._next
        self._take()
        node = ast.If(self._expression(), self.block("elif", "else", "endif"), [])
        if self._ahead == "elif":
            node.orelse = [self._conditional()]
        else:
            node.orelse = self.block("endif") if self._accept("else") else []
            self._take("endif")
        return self._with_position(node, first)

    def _statement(self) -> ast.stmt:
        if self._ahead == "if":
            return self._conditional()
        if self._accept("foreach"):
            target = self._atom()
            while self._take(",", ":").text == ",":
                self._atom()
            loop = ast.For(target, self._expression(), self.block("endforeach"), [])
            self._take()
            return loop
        value = self._expression()
        if self._accept("="):
            return ast.Assign([value], self._expression())
        if isinstance(value, ast.Name) and self._accept("+="):
            return ast.AugAssign(value, ast.Add(), self._expression())
        return ast.Continue() if ast.unparse(value) in ("continue", "break") else ast.Expr(value)

    def _expression(self) -> ast.expr:
        first = self._next
        node = self._boolean("or")
        if self._accept("?"):
            body = self._expression()
            self._take(":")
            return self._with_position(ast.IfExp(node, body, self._expression()), first)
        return node

    def _boolean(self, word: str) -> ast.expr:
        first = self._next
        values: list[ast.expr] = []
        while not values or self._accept(word):
            values.append(self._boolean("and") if word == "or" else self._comparison())
        joint = ast.Or() if word == "or" else ast.And()
        return self._with_position(ast.BoolOp(joint, values), first) if values[1:] else values[0]

    def _comparison(self) -> ast.expr:
        first = self._next
        node = self._sum()
        if self._ahead in _COMPARING:
            operator = _COMPARISONS.get(self._take().text, ast.Lt)
            self._accept("in")
            return self._with_position(ast.Compare(node, [operator()], [self._sum()]), first)
        return node

    def _sum(self) -> ast.expr:
        first = self._next
        node = self._postfix()
        while self._ahead in ("+", "-", "*", "/", "%"):
            self._take()
            node = self._with_position(ast.BinOp(node, ast.Add(), self._postfix()), first)
        return node

    def _items(self, end: str) -> list[tuple[ast.expr | None, ast.expr, int]]:
        """Parse a list up to `end`. Return each item's key if any, value and first token."""
        items: list[tuple[ast.expr | None, ast.expr, int]] = []
        while not self._accept(end):
            first = self._next
            value = self._expression()
            key, value = (value, self._expression()) if self._accept(":") else (None, value)
            items.append((key, value, first))
            self._accept(",")
        return items

    def _postfix(self) -> ast.expr:
        first = self._next
        if self._ahead in ("not", "-"):
            operator = ast.Not() if self._take().text == "not" else ast.USub()
            return self._with_position(ast.UnaryOp(operator, self._postfix()), first)
        node = self._atom()
        while self._ahead in (".", "(", "["):
            opening = self._take().text
            if opening == ".":
                node = ast.Attribute(node, self._take().text, ast.Load())
            elif opening == "[":
                node = ast.Subscript(node, self._expression(), ast.Load())
                self._take("]")
            else:
                items = self._items(")")
                words = [
                    self._with_position(ast.keyword(ast.unparse(k), v), i) for k, v, i in items if k
                ]
                node = ast.Call(node, [value for key, value, _ in items if not key], words)
            self._with_position(node, first)
        return node

    def _atom(self) -> ast.expr:
        first = self._next
        token = self._take()
        node: ast.expr
        if token.is_string:
            node = ast.Constant(token.text.strip("'"))
        elif token.text == "(":
            node = self._expression()
            self._take(")")
            return node
        elif token.text == "[":
            node = ast.List([value for _, value, _ in self._items("]")], ast.Load())
        elif token.text == "{":
            items = self._items("}")
            node = ast.Dict([key for key, _, _ in items], [value for _, value, _ in items])
        elif token.text in ("true", "false"):
            node = ast.Constant(token.text == "true")
        elif re.fullmatch(r"\w+", token.text):
            node = ast.Name(token.text, ast.Load())
        else:
            raise self._unexpected(token)
        return self._with_position(node, first)


def parse_meson(data: bytes) -> ast.Module:
    """Parse a meson.build. Raise SyntaxError if it is malformed."""
    return ast.Module(_MesonParser(data).block(""), [])
