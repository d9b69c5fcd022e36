# SPDX-License-Identifier: GPL-2.0
"""Draws the benchmark's ratios as SVG."""

from xml.sax.saxutils import escape

LEFT, TOP, STEP, UNIT = 250, 58, 24, 230


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(ratios: dict[str, float]) -> str:
    width, bottom = LEFT + UNIT * max(1, *ratios.values()) + 50, TOP + STEP * len(ratios)
    shapes = ['<rect width="100%" height="100%" fill="white"/>',
              text(10, 22, "The better peer's cost over that of AF_IBS. Longer is better."),
              text(10, 42, "The host's share, on software RDMA under emulation.")]
    for index, (title, ratio) in enumerate(ratios.items()):
        y, length = TOP + STEP * index, UNIT * ratio
        shapes += [text(LEFT - 8, y + 14, title, "end"),
                   f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="18" fill="#4a86b8"/>',
                   text(LEFT + max(length, UNIT) + 6, y + 14, f"{ratio:.2f}")]
    shapes += [f'<path d="M{LEFT + UNIT} {TOP - 4}V{bottom}" stroke="black"/>',
               text(LEFT + UNIT, bottom + 16, "level with the peer", "middle")]
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" '
                      f'height="{bottom + 26}" font-family="sans-serif" font-size="12">',
                      "<!-- SPDX-License-Identifier: GPL-2.0 -->", *shapes, "</svg>\n"])
