"""Decoding one image of any mode and bit depth, by a rule that does not depend on other images."""

from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat

#: 16-bit values are divided by this, which maps their range to that of 8-bit values without rounding.
_SIXTEEN_BIT_SCALE = 257
_WHITE_IS_ZERO = 0
_MIN_CONTRAST_RATIO = 0.25
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)


def read_image_header(file: BinaryIO) -> tuple[int, int, bool]:
    """Return the upright height and width, and whether the image has colour channels."""
    with Image.open(file) as image:
        # `getexif` would decode a PNG to find a late EXIF block, so it is called only if the header has one.
        is_rotated = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        height, width = image.size if is_rotated else image.size[::-1]
        return height, width, Image.getmodebase(image.mode) != "L" and _get_raw_mode(image) != "LA;16B"


def decode_image(file: BinaryIO, shape: tuple[int, ...]) -> tuple[np.ndarray, str]:
    """Return pixels of `shape`, and the name of the depth. 8-bit images are uint8, and others float32."""
    height, width, channel_count = shape
    with Image.open(file) as source:
        source.draft(None, (2 * max(height, width),) * 2)  # a large JPEG decodes faster at a lower resolution
        raw_mode = _get_raw_mode(source)
        photometric = getattr(source, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
        image = ImageOps.exif_transpose(source)
    if image.mode == "F" or image.mode.startswith("I"):
        is_16_bit = image.mode.startswith("I;16") or source.format == "PPM"
        values = np.asarray(image, np.float32)[..., None] / (_SIXTEEN_BIT_SCALE if is_16_bit else 1)
        if is_16_bit and photometric == _WHITE_IS_ZERO:  # Pillow inverts such a TIFF only up to 8 bits
            values = 255 - values
        if not np.isfinite(values).all():
            raise ValueError("it has missing or infinite values")
        return _resize_values(values, shape), "16-bit" if is_16_bit else "32-bit"
    is_opaque = not image.has_transparency_data or np.asarray(image.convert("RGBA"))[..., 3].min() == 255
    if is_opaque and raw_mode.startswith(("RGB;16", "RGBA;16", "RGBX;16")):
        values = 256 * np.asarray(image, np.float32)[..., :3] + _decode_low_bytes(file, raw_mode)[..., :3]
        return _resize_values(values / _SIXTEEN_BIT_SCALE, shape), "16-bit"
    if image.has_transparency_data:
        image = flatten_transparency(image.convert("RGBA"))
    image = image.convert("L" if channel_count == 1 else "RGB").resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(shape), "8-bit"


def _get_raw_mode(image: Any) -> str:
    """Return Pillow's name for the layout of the stored pixels. It is available until they are loaded."""
    arguments = image.tile[0].args if image.format in ("PNG", "TIFF") and image.tile else ""
    return arguments if isinstance(arguments, str) else arguments[0]


def _decode_low_bytes(file: BinaryIO, raw_mode: str) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour. In the other byte order it keeps the low one."""
    swapped_mode = raw_mode[:-1] + ("L" if raw_mode.endswith("B") else "B")
    file.seek(0)
    with Image.open(file) as source:
        source.tile = [
            tile._replace(args=(swapped_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped_mode)
            for tile in source.tile
        ]
        return np.asarray(ImageOps.exif_transpose(source))


def flatten_transparency(image: Image.Image) -> Image.Image:
    """Composite on white, or on black if the content is so light that it would vanish on white."""
    on_white, on_black = (
        Image.alpha_composite(Image.new("RGBA", image.size, colour), image) for colour in ("white", "black")
    )
    white_contrast, black_contrast = (max(ImageStat.Stat(flat).stddev) for flat in (on_white, on_black))
    return on_black if white_contrast < _MIN_CONTRAST_RATIO * black_contrast else on_white


def _resize_values(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize (height, width, channel) float32 values, and convert them to the channel count of `shape`."""
    if values.shape[2] > shape[2]:
        values = (values @ _LUMA_WEIGHTS)[..., None]
    channels = [
        Image.fromarray(values[..., index]).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
        for index in range(values.shape[2])
    ]
    return np.broadcast_to(np.stack([np.asarray(channel) for channel in channels], 2), shape)
