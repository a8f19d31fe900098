"""Image files against Pillow."""

import numpy
import pytest
from pictures import picture, saved
from PIL import ExifTags, Image, ImageOps


def as_pillow_shows(path):
    """Upright, and on white."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":  # Pillow's own conversion clips all but the darkest greys to white.
        values = numpy.asarray(image)
        opaque = values != image.info.get("transparency", -1)
        image = Image.fromarray(numpy.where(opaque, values >> 8, 255).astype(numpy.uint8))
    white = Image.new("RGBA", image.size, "white")
    return numpy.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def assert_decodes_as_pillow(probe, files):
    for file, ours in zip(files, probe.pixels(*files), strict=True):
        numpy.testing.assert_array_equal(ours, as_pillow_shows(file), file.name)


def test_every_public_image(probe, shared_data):
    files = [path for path in (shared_data / "images").rglob("*") if path.suffix in (".jpg", ".png")]
    assert len(files) > 60
    assert_decodes_as_pillow(probe, files)


def test_the_eight_orientations_give_one_photograph(probe, shared_data):
    first, *others = probe.pixels(*sorted(shared_data.glob("images/exif/*.jpg")))
    assert len(others) == 7
    for other in others:
        # Each file was compressed by itself, and shows its own number in the middle.
        assert numpy.abs(other - first).mean() < 5 < numpy.abs(other[:, ::-1] - first).mean() / 5


def test_each_way_to_save(probe, tmp_path):
    frames = {"save_all": True, "append_images": [picture(9, (97, 61))]}
    ways = [
        ("RGB", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True, "subsampling": 0}),
        ("RGB", "JPEG", {"keep_rgb": True}),
        ("RGB", "MPO", frames),
        ("L", "JPEG", {}),
        ("CMYK", "JPEG", {}),
        ("CMYK", "JPEG", {"progressive": True}),
        ("RGBA", "PNG", {}),
        ("LA", "PNG", {}),
        ("RGB", "PNG", frames),
        ("RGB", "WEBP", {}),
        ("RGBA", "WEBP", {}),
        ("RGBA", "WEBP", {"lossless": True}),
        ("RGB", "WEBP", frames),
    ]
    files = [
        saved(picture(i, (97, 61), mode), tmp_path / f"{i}-{mode}-{kind}.GIF", format=kind, **options)
        for i, (mode, kind, options) in enumerate(ways)
    ]
    assert_decodes_as_pillow(probe, files)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_each_orientation_in_each_format(probe, tmp_path, suffix):
    files = []
    for orientation in range(10):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        exif.endian = "<>"[orientation % 2]
        files.append(saved(picture(1), tmp_path / f"{orientation}.{suffix}", exif=exif))
    assert_decodes_as_pillow(probe, files)
