"""Seeded pictures, and ways to send them."""

import base64
import io

import numpy
from PIL import Image, ImageDraw, ImageFont


def picture(seed, size=(96, 64), mode="RGB"):
    """Smooth patches of colour under a little noise, as in a photograph."""
    rng = numpy.random.default_rng(seed)
    bands = Image.getmodebands(mode)
    coarse = Image.frombytes(mode, (6, 5), rng.bytes(30 * bands)).resize(size, Image.Resampling.BICUBIC)
    values = numpy.asarray(coarse) + rng.normal(0, 8, numpy.asarray(coarse).shape)
    return Image.frombytes(mode, size, values.clip(0, 255).astype(numpy.uint8).tobytes())


def sign(text):
    image = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(image).text((256, 256), text, "black", ImageFont.load_default(110), "mm")
    return image


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def saved(image, path, **options):
    image.save(path, **options)
    return path


def part(source, **more):
    """A part of a message, from a URL or from a file's bytes."""
    url = source if isinstance(source, str) else "data:image/png;base64," + base64.b64encode(source).decode()
    return {"type": "image_url", "image_url": {"url": url, **more}}
