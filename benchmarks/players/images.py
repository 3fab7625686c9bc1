"""Draws what the player's camera sees: a lit, tiled floor with a shaded ball for each cue."""

import io

import numpy as np
from PIL import Image

COLORS = np.array([[0.9, 0.2, 0.2], [0.2, 0.8, 0.3], [0.2, 0.4, 0.9], [0.9, 0.8, 0.2]], np.float32)
PLACES = np.array([[0.27, 0.27], [0.27, 0.73], [0.73, 0.27], [0.73, 0.73]])
TILE = 12  # pixels


def render_pngs(
    cues: np.ndarray, shape: tuple[int, ...], random: np.random.Generator
) -> np.ndarray:
    """Return the `bytes` of a PNG for each row of cues, which set the sizes of the balls."""
    height, width, _ = shape
    y, x = np.indices((height, width, 1), np.float32)[:2]
    light = 1 - 0.4 * np.hypot(y / height - 0.3, x / width - 0.4)
    floor = light * np.where((y % TILE == 0) | (x % TILE == 0), 0.2, 0.3).astype(np.float32)
    radii = min(height, width) * (0.13 + 0.1 * np.tanh(cues))
    centers = (PLACES + random.normal(0, 0.02, (len(cues), *PLACES.shape))) * (height, width)

    pngs = np.empty(len(cues), object)
    for row in range(len(cues)):
        picture = floor
        for color, radius, (down, across) in zip(
            COLORS, radii[row].tolist(), centers[row].tolist(), strict=True
        ):
            distance = np.sqrt((y - down) ** 2 + (x - across) ** 2)
            cover = np.clip(radius - distance, 0, 1)  # with a smooth edge
            picture = picture + cover * (color * (1 - 0.5 * (distance / radius) ** 2) - picture)
        file = io.BytesIO()
        Image.fromarray((255 * picture).astype(np.uint8)).save(file, "PNG")
        pngs[row] = file.getvalue()
    return pngs
