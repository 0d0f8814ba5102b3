"""The value formula: arithmetic on each label's prediction and on items' numbers, as in `click + 5 * purchase`."""

import ast
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slatewise.core.arrays import Array
from slatewise.core.errors import InputError, unknown
from slatewise.data.names import plain, stem

LARGEST = 1e30  # of a score, which must stay finite in 32 bits
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


class Formula(NamedTuple):
    tree: ast.expr
    names: tuple[str, ...]  # as written; the tree calls them _0, _1 and so on

    def evaluate(self, column: Callable[[str], Array | float]) -> Array:
        """What is not a number, such as 0 / 0, is worth nothing."""

        def of(node: Any) -> Any:
            if isinstance(node, ast.BinOp):
                return _OPERATORS[type(node.op)](of(node.left), of(node.right))
            if isinstance(node, ast.UnaryOp):
                return _OPERATORS[type(node.op)](of(node.operand))
            return column(self.names[int(node.id[1:])]) if isinstance(node, ast.Name) else np.float64(node.value)

        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num(of(self.tree)).clip(-LARGEST, LARGEST))


@lru_cache(maxsize=256)
def parsed(text: str) -> Formula:
    names: list[str] = []

    def numbered(name: re.Match[str]) -> str:  # since a label may be called "return"
        names.append(name[0])
        return f"_{len(names) - 1}"

    usual = re.sub(r"\u00d7|(?<=[\s\d)])x(?=[\s(]+[\w(.])", "*", text).replace("^", "**").replace("\u2212", "-")
    try:
        tree = ast.parse(re.sub(r"(?<![\w.])[^\W\d]\w*", numbered, " ".join(usual.split())), mode="eval").body
        if "#" in text or not names or not all(map(_is_arithmetic, ast.walk(tree))):
            raise ValueError
    except (SyntaxError, ValueError):
        mend = "Use labels, numbers, brackets and + - * / ^, as in click + 5 * purchase"
        raise InputError(f'The value "{text}" is not a formula. {mend}.') from None
    return Formula(tree, tuple(names))


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float) and node.value < LARGEST
    return isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Name, ast.Load, *_OPERATORS))


def label_named(name: str, labels: Collection[str]) -> str | None:
    """The label that a user means: `click` stands for `is_click` too."""
    return name if name in labels else next((label for label in labels if stem(label) == stem(name)), None)


def by_label(given: dict[str, Any], labels: Collection[str], purpose: str) -> dict[str, Any]:
    """A setting for some of the labels, under their own spellings."""
    for name in given:
        if not label_named(name, labels):
            raise unknown(f"label to {purpose}", name, labels)
    return {str(label_named(name, labels)): setting for name, setting in given.items()}


def attribute_named(name: str, attributes: Collection[str]) -> str | None:
    return next((attribute for attribute in attributes if plain(attribute) == plain(name)), None)
