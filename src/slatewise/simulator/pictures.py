"""A small picture of each item: its category is a shape, in its colour and pattern."""

import numpy as np
from PIL import Image

from slatewise.simulator import words
from slatewise.simulator.goods import Goods

SIDE = 32
_DOWN, _ACROSS = np.mgrid[:SIDE, :SIDE]
_MARKS = (  # by pattern
    np.zeros((SIDE, SIDE), np.bool_),
    _DOWN % 6 < 2,
    (_DOWN % 6 < 2) & (_ACROSS % 6 < 2),
)
_BADGES = (  # by type: nothing, lines of text, a play button
    np.zeros((SIDE, SIDE), np.bool_),
    (_DOWN >= 26) & (_DOWN % 2 == 0) & (abs(_ACROSS - 15.5) < 13),
    (_ACROSS >= 24) & (abs(_DOWN - 26.5) < (31 - _ACROSS) / 1.6),
)
_PAINTS = np.array(list(words.COLOURS.values()))


def picture(goods: Goods, item: int) -> Image.Image:
    department, kind = divmod(int(goods.category[item]), words.PER_DEPARTMENT)
    nudge_down, nudge_across = np.random.default_rng(item).uniform(-1.5, 1.5, 2)
    down, across = _DOWN - 15.5 + nudge_down, (_ACROSS - 15.5 + nudge_across) * (0.8, 1, 1.4)[kind % 3]
    outline = 9.5 * (1 + (0.15, 0.35)[kind // 3] * np.cos((2 + department) * np.arctan2(across, down)))
    body, paint = np.hypot(down, across) < outline, _PAINTS[goods.colour[item]]
    pixels = np.full((SIDE, SIDE, 3), 245, np.uint8)
    pixels[body] = paint
    pixels[body & _MARKS[goods.pattern[item]]] = (paint + 2 * 255) // 3
    pixels[_BADGES[goods.type[item]]] = 90
    return Image.fromarray(pixels)
