"""What things are called."""

# Each category is the word in titles, then one that shoppers also type and no title holds.
DEPARTMENTS = {
    "clothing": "dress/frock jacket/blazer jumper/sweater trousers/slacks scarf/shawl trainers/sneakers",
    "kitchen": "mug/cup teapot/kettle skillet/pan knife/blade apron/pinafore jug/pitcher",
    "garden": "trowel/spade planter/flowerpot hose/sprinkler lantern/floodlight bench/seat shears/clippers",
    "music": "headphones/earphones turntable/gramophone speaker/amplifier ukulele/banjo keyboard/piano drum/bongo",
    "office": "notebook/journal pen/biro lamp/light chair/stool folder/binder desk/workstation",
    "pets": "lead/leash bowl/dish collar/harness basket/bed brush/comb kennel/doghouse",
    "camping": "tent/shelter stove/burner torch/flashlight hammock/swing rucksack/backpack flask/thermos",
    "bathroom": "towel/flannel soap/cleanser mirror/reflector robe/gown sponge/loofah razor/shaver",
}
_PAIRS = [pair.split("/") for pairs in DEPARTMENTS.values() for pair in pairs.split()]
CATEGORIES, SYNONYMS = [pair[0] for pair in _PAIRS], [pair[1] for pair in _PAIRS]
PER_DEPARTMENT = len(CATEGORIES) // len(DEPARTMENTS)

COLOURS = {
    "red": (205, 45, 45),
    "orange": (235, 135, 35),
    "yellow": (230, 205, 45),
    "green": (55, 155, 75),
    "blue": (45, 95, 205),
    "purple": (135, 65, 175),
    "black": (35, 35, 40),
    "pink": (240, 145, 185),
}
STYLES = ("classic", "compact", "deluxe", "vintage", "travel", "modern")
PATTERNS = ("plain", "striped", "dotted")  # seen only in the pictures

BRANDS = [
    start + end for start in ("Al", "Bre", "Cor", "Del", "Fen", "Hal") for end in ("vano", "wick", "mora", "dell")
]
GROUPS = [f"{name} Group" for name in ("North", "South", "East", "West", "Harbour", "Summit")]  # which own the brands

TYPES = ("product", "article", "video")
PRODUCT = 0
TITLES = (
    ("{brand} {style} {colour} {category}",),
    ("Buying guide: the {style} {colour} {category}", "Why we love this {style} {colour} {category}"),
    ("Watch: the {style} {colour} {category} on test", "Unboxing the {style} {colour} {category}"),
)

CITIES = {
    "London": (51.51, -0.13),
    "Bristol": (51.45, -2.59),
    "Birmingham": (52.49, -1.89),
    "Manchester": (53.48, -2.24),
    "Leeds": (53.80, -1.55),
    "Edinburgh": (55.95, -3.19),
}
