"""Pictures as they are sent, and files that cannot be."""

import concurrent.futures
import io
import struct
import threading

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from compsearch_jax.files import pictures as shrinking
from compsearch_jax.files.pictures import shrink
from compsearch_jax.live import picture_files
from compsearch_jax.live.items import Picture
from compsearch_jax.live.picture_files import only_readable

SVG = '<svg xmlns="http://www.w3.org/2000/svg">' + '<circle r="1"/>' * 2000 + "</svg>"
RED, BLUE = (255, 0, 0), (0, 0, 255)


def noise(width, height, bands=3):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, bands), "u1"))


@pytest.fixture
def sent(tmp_path):
    def sent(image, name, **settings):
        image.save(tmp_path / name, **settings)
        content, media_type = shrink(tmp_path / name)
        assert b"secret" not in content
        result = Image.open(io.BytesIO(content))
        assert result.get_format_mimetype() == media_type
        assert not result.getexif()
        assert "icc_profile" not in result.info
        return result

    return sent


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif"])
def test_a_photo_is_small_upright_and_tells_nothing(sent, suffix):
    photo = Image.new("RGB", (1400, 700), BLUE)
    photo.paste(RED, (0, 0, 700, 700))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "secret"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "secret"}
    (text := PngImagePlugin.PngInfo()).add_text("Author", "secret")
    result = sent(photo, f"a.{suffix}", exif=exif, comment="secret", xmp=b"secret", pnginfo=text)
    assert result.size == (320, 640)
    np.testing.assert_allclose(np.asarray(result)[[100, 540], 160], [RED, BLUE], atol=6)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_damaged_metadata_does_not_lose_the_picture(sent, suffix):
    result = sent(noise(9, 8), f"a.{suffix}", exif=b"Exif\0\0secret!!", icc_profile=b"secret")
    assert result.size == (9, 8)


def test_colours_follow_the_profile_or_the_gamma(sent):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    result = sent(Image.new("RGBA", (8, 8), (*RED, 99)), "a.png", icc_profile=swapped)
    assert result.getpixel((4, 4)) == pytest.approx((*BLUE, 99), abs=2)
    (linear := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", 100_000))
    result = sent(Image.new("L", (8, 8), 128), "b.png", pnginfo=linear)
    assert result.getpixel((4, 4)) == pytest.approx([188] * 3, abs=2)


@pytest.mark.parametrize(
    ("mode", "colour", "name", "settings", "expected"),
    [
        ("CMYK", (0, 255, 255, 0), "a.jpg", {}, (*RED, 255)),
        ("I;16", 100 * 257, "a.png", {}, (100, 100, 100, 255)),
        ("I;16", 0, "a.png", {"transparency": 0}, (0, 0, 0, 0)),
        ("1", 1, "a.bmp", {}, (255, 255, 255, 255)),
        ("LA", (255, 51), "a.png", {}, (255, 255, 255, 51)),
        ("P", RED, "a.gif", {}, (*RED, 255)),
        ("P", 0, "a.gif", {"transparency": 0}, (0, 0, 0, 0)),
        ("RGB", (0, 0, 0), "a.png", {"transparency": (0, 0, 0)}, (0, 0, 0, 0)),
    ],
)
def test_each_kind_of_pixel_keeps_its_look(sent, mode, colour, name, settings, expected):
    result = sent(Image.new(mode, (1300, 1), colour), name, **settings)
    assert result.size == (640, 1)
    assert result.convert("RGBA").getpixel((9, 0)) == pytest.approx(expected, abs=2)


def test_a_small_picture_keeps_every_pixel_and_a_large_one_its_transparency(sent):
    assert sent(noise(90, 60, 4), "a.png").tobytes() == noise(90, 60, 4).tobytes()
    result = sent(noise(300, 300, 4), "b.png")
    assert result.format == "WEBP"
    np.testing.assert_array_equal(result.getchannel("A"), noise(300, 300, 4).getchannel("A"))
    assert sent(noise(300, 300), "c.png").format == "JPEG"


def test_an_animation_moves_and_a_cameras_second_frame_does_not(sent, monkeypatch):
    monkeypatch.setattr(shrinking, "_MOST_ANIMATED_PIXELS", 2 * 20**2)
    first, second = (Image.new("RGB", (40, 40), colour) for colour in (RED, BLUE))
    frames = {"save_all": True, "append_images": [second]}
    result = sent(first, "a.gif", duration=[50, 200], loop=0, **frames)
    result.seek(1)
    assert result.getpixel((4, 4))[:3] == pytest.approx(BLUE, abs=6)
    assert (result.size, result.info["duration"], result.info["loop"]) == ((20, 20), 200, 0)
    assert sent(first, "a.jpg", format="MPO", **frames).format == "JPEG"


@pytest.mark.parametrize("decoded_bytes", [0, 2**30], ids=["among many", "among few"])
def test_unreadable_files_are_named_and_left_out(tmp_path, monkeypatch, decoded_bytes):
    monkeypatch.setattr(picture_files, "_DECODED_BYTES", decoded_bytes)
    monkeypatch.setattr(shrinking, "MOST_PIXELS", 700**2)
    (tmp_path / "good.svg").write_text(SVG)
    for suffix in "png", "gif", "webp", "avif", "bmp":
        noise(90, 90).save(tmp_path / f"good.{suffix}")
    noise(90, 90).save(tmp_path / "good.jpg", comment=b"the end of a thumbnail: \xff\xd9")
    for path in [*tmp_path.iterdir()]:
        path.with_stem("cut").write_bytes(path.read_bytes()[:-1000])
    (tmp_path / "good-misnamed.png").write_bytes((tmp_path / "good.jpg").read_bytes() + b"trailer")
    Image.new("L", (1400, 1400)).save(tmp_path / "good-large.jpg")
    Image.new("L", (1400, 1400)).save(tmp_path / "large.png")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.png").write_text("<html>Not found</html>")
    (tmp_path / "unnamed.svg").write_text("<svg/>")
    if decoded_bytes:
        whole = (tmp_path / "good.png").read_bytes()
        (tmp_path / "holed.png").write_bytes(whole[:40] + bytes(99) + whole[139:])
    pictures = [Picture(path.name, "", path) for path in sorted(tmp_path.iterdir())]
    with pytest.warns(UserWarning, match="left out") as notes:
        kept = only_readable(pictures)
    assert kept == [one for one in pictures if one.id.startswith("good")]
    for one, note in zip([one for one in pictures if one not in kept], notes, strict=True):
        assert f"{one.id}': " in str(note.message)


def test_among_many_pictures_only_the_first_are_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(picture_files, "_DECODED_BYTES", 2 * picture_files._LEAST_COST_BYTES)
    pictures = [Picture(str(number), "", tmp_path / f"{number}.png") for number in range(9)]
    for picture in pictures:
        noise(8, 8).save(picture.path)
    decoded = []
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", lambda image: decoded.append(image))
    assert (only_readable(pictures), len(decoded)) == (pictures, 2)


@pytest.fixture
def photos(pictures):
    photos = [one._replace(path=one.path.with_suffix(".jpg")) for one in pictures[:30]]
    for photo in photos:
        Image.new("RGB", (700, 70), RED).save(photo.path)
    return photos


def test_a_photo_is_shrunk_once_while_others_get_their_replies(serving, photos, monkeypatch):
    begun, go_on, shrunk = threading.Event(), threading.Event(), []

    def slowly(path):
        shrunk.append(path)
        if path == photos[0].path:
            begun.set()
            go_on.wait(100)
        return shrink(path)

    monkeypatch.setattr(picture_files, "shrink", slowly)
    monkeypatch.setattr(picture_files, "_KEPT_BYTES", 2 * len(shrink(photos[0].path).content))
    with serving(photos) as client, concurrent.futures.ThreadPoolExecutor() as pool:
        urls = [card["url"] for card in client.site.cards.values()]
        replies = pool.map(client.get, [urls[0]] * 3)
        try:
            assert begun.wait(60)
            client.act(client.start())
            client.get(urls[1]).raise_for_status()
        finally:
            go_on.set()
        assert [Image.open(io.BytesIO(one.content)).size for one in replies] == [(640, 64)] * 3
        for number in 0, 2, 0, 1:
            client.get(urls[number]).raise_for_status()
    assert shrunk == [photos[number].path for number in (0, 1, 2, 1)]


def test_a_file_that_breaks_later_is_named_once_and_may_be_replaced(serving, photos, caplog):
    with serving(photos) as client:
        url, whole = client.site.cards[1]["url"], photos[0].path.read_bytes()
        photos[0].path.write_bytes(b"")
        assert [client.get(url).status_code for _ in range(2)] == [500, 500]
        photos[0].path.write_bytes(whole)
        assert client.get(url).headers["Content-Type"] == "image/jpeg"
    assert caplog.text.count("0.jpg': it is empty, damaged or no picture") == 1
