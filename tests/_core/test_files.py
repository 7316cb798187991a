import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

from sklearn_recog._core import Source

COLOUR = data.astronaut()[:60, 200:280]
GREY = data.camera()[100:160, 200:280]


def read(item, channels="bands"):
    return Source(item, 0).read(channels)


def saved(image, path, **options):
    image.save(path, **options)
    return path


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "pnm", "webp"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_lossless_formats(pixels, suffix, tmp_path):
    path = saved(Image.fromarray(pixels), tmp_path / f"é a.{suffix}", lossless=True)
    np.testing.assert_array_equal(read(path), np.atleast_3d(pixels))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
@pytest.mark.parametrize("channels", ["grey", "rgb", "bands"])
def test_grey_in_any_mode(channels, mode, suffix, tmp_path):
    path = saved(Image.fromarray(GREY).convert(mode), tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read(path, channels), read(GREY, channels))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits(suffix, tmp_path):
    path = saved(Image.fromarray(GREY * np.uint16(257)), tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read(path, "grey"), GREY)


@pytest.mark.parametrize(("white", "dtype"), [(255, "u1"), (4095, "u2"), (65535, "u2")])
def test_a_tiff_in_which_zero_is_white(white, dtype, tmp_path):
    negative = np.rint((1 - GREY / 255) * white).astype(dtype)
    tifffile.imwrite(tmp_path / "gel.tif", negative, photometric="miniswhite")
    np.testing.assert_allclose(read(tmp_path / "gel.tif", "grey"), GREY, atol=0.04)


def test_deep_colour_is_read_right_or_refused(tmp_path):
    path, deep = tmp_path / "a.tif", COLOUR * np.uint16(257)
    planes = {"data": np.moveaxis(deep, 2, 0), "planarconfig": "separate"}
    for options in {"data": deep}, planes | {"compression": "zlib"}:
        tifffile.imwrite(path, photometric="rgb", **options)
        np.testing.assert_array_equal(read(path), COLOUR)
        np.testing.assert_array_equal(Source(path, 0, (0, 65535)).read("rgb"), COLOUR)
    for options, cause in [
        ({"data": deep >> 4}, "12 of its 16 bits"),
        (planes, "16-bit planes"),
        ({"data": COLOUR / np.float32(255)}, "floats in colour"),
    ]:
        tifffile.imwrite(path, photometric="rgb", **options)
        with pytest.raises(ValueError, match=rf"a\.tif.*{cause}"):
            read(path)


def test_palette_gives_colours(tmp_path):
    image = Image.fromarray(COLOUR).quantize(16)
    path = saved(image, tmp_path / "a.gif")
    np.testing.assert_array_equal(read(path), image.convert("RGB"))


def test_transparent_pixels_are_white_in_files_and_arrays(tmp_path):
    pixels = np.dstack([COLOUR, GREY])
    pixels[:5, :, 3] = 0
    shown = read(saved(Image.fromarray(pixels), tmp_path / "a.png"))
    assert (shown[:5] == 255).all()
    np.testing.assert_array_equal(shown, read(pixels, "rgb"))
    assert read(pixels, "bands").shape[2] == 4


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize(("tag", "turns"), [(3, 2), (6, 1), (8, 3)])
@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_exif_orientation(pixels, tag, turns, suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = tag
    turned = Image.fromarray(np.rot90(pixels, turns))
    path = saved(turned, tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    np.testing.assert_array_equal(read(path), np.atleast_3d(pixels))


@pytest.mark.parametrize("mode", ["CMYK", "RGB"])
def test_cmyk_and_progressive_jpeg(mode, tmp_path):
    image = Image.fromarray(COLOUR).convert(mode)
    path = saved(image, tmp_path / "a.jpg", quality=95, progressive=True)
    assert np.abs(read(path) - COLOUR).mean() < 3


def test_camera_jpeg_with_a_preview_is_one_picture(tmp_path):
    image = Image.fromarray(COLOUR)
    path = saved(image, tmp_path / "a.mpo", save_all=True, append_images=[image])
    assert read(path).shape == COLOUR.shape


def test_bad_files_are_named(tmp_path):
    image = Image.fromarray(GREY)
    pages = saved(image, tmp_path / "pages.tif", save_all=True, append_images=[image])
    with pytest.raises(ValueError, match=r"pages\.tif.*several pages"):
        read(pages)
    with pytest.raises(FileNotFoundError, match=r"gone\.png"):
        read(tmp_path / "gone.png")
    for suffix in ("jpg", "png", "tif", "pgm", "bmp", "webp"):
        path = saved(image, tmp_path / f"cut.{suffix}")
        path.write_bytes(path.read_bytes()[:-300])
        with pytest.raises(ValueError, match=f"cut.{suffix}"):
            read(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 50_000])
def test_pixel_limit_is_checked_before_decoding(side, tmp_path):
    header = tmp_path / "huge.pgm"
    header.write_bytes(f"P5 {side} {side} 255 ".encode())
    for item in (header, np.broadcast_to(np.uint8(0), (side, side))):
        with pytest.raises(ValueError, match="limit"):
            read(item)


def test_memory_mapped_array(tmp_path):
    np.save(tmp_path / "a.npy", COLOUR)
    image = read(np.load(tmp_path / "a.npy", mmap_mode="r"))
    assert type(image) is np.ndarray
    np.testing.assert_array_equal(image, COLOUR)
