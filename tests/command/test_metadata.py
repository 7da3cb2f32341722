"""A result looks like its photo and names its owner, and tells nothing else about it."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base

from diffbody_ops.command.companions import as_background, as_mask
from diffbody_ops.command.picture import Picture
from diffbody_ops.command.reading import read_picture
from diffbody_ops.command.writing import write_picture
from diffbody_ops.core.errors import DiffBodyError

RUST = (200, 100, 50)
PHOTO = Image.new("RGB", (32, 16), RUST)
# RUST in sRGB, by the matrices and curves of CSS Color 4, when it is given in each of these.
FROM_P3, FROM_ADOBE_RGB = (215, 93, 31), (227, 100, 42)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
TARGETS = ["png", "jpg", "webp", "tif"]
P3_CHRM = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


def result_of(path, suffix):
    write_picture(read_picture(path), path.with_name(f"b.{suffix}"), 100)
    return Image.open(path.with_name(f"b.{suffix}"))


def looks_like(result, expected):
    shown = ImageCms.profileToProfile(result, io.BytesIO(result.info["icc_profile"]), SRGB)
    return np.abs(np.array(shown) - np.array(expected)).max() <= 3


def png_with(path, chunks):
    info = PngImagePlugin.PngInfo()
    for name, data in chunks.items():
        info.add(name, data)
    PHOTO.save(path, pnginfo=info)
    return path


@pytest.mark.parametrize("chunks", [{b"gAMA": struct.pack(">I", 100_000)}, {b"cHRM": P3_CHRM}])
def test_a_png_with_unusual_colours_and_no_profile_is_refused_unless_it_says_srgb(tmp_path, chunks):
    with pytest.raises(DiffBodyError, match="Export it in sRGB"):
        read_picture(png_with(tmp_path / "a.png", chunks))
    for usual in chunks | {b"sRGB": b"\0"}, {b"gAMA": struct.pack(">I", 45_455)}:
        assert np.array_equal(result_of(png_with(tmp_path / "a.png", usual), "png"), PHOTO)


def heic_with(path, primaries, transfer):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    pillow_heif.from_pillow(PHOTO).save(path, quality=-1, chroma=444, **codes)
    return path


@pytest.mark.parametrize("suffix", TARGETS)
def test_display_p3_in_heic_becomes_a_profile(tmp_path, suffix):
    assert looks_like(result_of(heic_with(tmp_path / "a.heic", 12, 13), suffix), FROM_P3)


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_is_refused(tmp_path, transfer):
    with pytest.raises(DiffBodyError, match="HDR"):
        read_picture(heic_with(tmp_path / "a.heic", 9, transfer))


def tagged(folder, kind, primaries, transfer):
    if kind == "png":
        return png_with(folder / "a.png", {b"cICP": bytes([primaries, transfer, 0, 1])})
    data = imagecodecs.avif_encode(np.array(PHOTO), 100, primaries=primaries, transfer=transfer)
    (folder / "a.avif").write_bytes(data)
    return folder / "a.avif"


@pytest.mark.parametrize("kind", ["png", "avif"])
def test_the_colour_tags_of_png_and_avif_are_heeded(tmp_path, kind):
    assert looks_like(result_of(tagged(tmp_path, kind, 12, 13), "tif"), FROM_P3)
    assert read_picture(tagged(tmp_path, kind, 1, 13)).profile is None
    for codes in (9, 16), (9, 18), (9, 13), (1, 8):  # PQ, HLG, Rec. 2020 and linear light
        with pytest.raises(DiffBodyError, match="Export it in sRGB"):
            read_picture(tagged(tmp_path, kind, *codes))


def test_plain_srgb_gains_no_profile(tmp_path):
    assert "icc_profile" not in result_of(heic_with(tmp_path / "a.heic", 1, 13), "png").info


@pytest.mark.parametrize("suffix", TARGETS)
def test_a_cameras_adobe_rgb_becomes_a_profile(tmp_path, suffix):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ColorSpace: 0xFFFF, IFD.Interop: {1: "R03"}}
    PHOTO.save(tmp_path / "_DSC.JPG", exif=exif, quality=100)
    assert looks_like(result_of(tmp_path / "_DSC.JPG", suffix), FROM_ADOBE_RGB)


XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:coverage="SECRET town">
<dc:creator><rdf:Seq><rdf:li>Zoë</rdf:li></rdf:Seq></dc:creator>
<dc:rights><rdf:Alt><rdf:li>© Zoë</rdf:li><rdf:li>Droits</rdf:li></rdf:Alt></dc:rights>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def credited(place, path):
    if place in ("utf-8", "latin-1"):
        exif = Image.Exif()
        exif.update({Base.Artist: "Zoë  ".encode(place), Base.Copyright: "© Zoë".encode(place)})
        PHOTO.save(path, "JPEG", exif=exif)
    elif place == "XMP":
        PHOTO.save(path, "WEBP", xmp=XMP)
    elif place == "PNG text":
        info = PngImagePlugin.PngInfo()
        info.add_text("Author", "Zoë")
        info.add_text("Copyright", "© Zoë")
        PHOTO.save(path, "PNG", pnginfo=info)
    else:
        records = [(80, "Zoë".encode()), (116, "© Zoë".encode())]
        iptc = b"".join(struct.pack(">3BH", 28, 2, n, len(text)) + text for n, text in records)
        block = b"Photoshop 3.0\x008BIM" + struct.pack(">2HI", 0x404, 0, len(iptc)) + iptc
        PHOTO.save(path, "JPEG", extra=struct.pack(">2H", 0xFFED, len(block) + 2) + block)
    return path


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("place", ["utf-8", "latin-1", "XMP", "PNG text", "IPTC"])
def test_author_and_copyright_are_kept(tmp_path, place, suffix):
    exif = result_of(credited(place, tmp_path / "a"), suffix).getexif()
    found = [exif[tag].encode("latin-1").decode() for tag in (Base.Artist, Base.Copyright)]
    assert found == ["Zoë", "© Zoë"]


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("source", ["a.jpg", "a.webp", "a.png", "16.png"])
def test_location_serial_numbers_and_thumbnails_stay_out(tmp_path, source, suffix):
    exif = Image.Exif()
    exif.update({Base.Artist: "Ann", Base.Model: "SECRET camera"})
    exif[IFD.GPSInfo] = {GPS.GPSLatitude: (48.0, 51.0, 29.0), GPS.GPSMapDatum: "SECRET place"}
    exif[IFD.Exif] = {Base.BodySerialNumber: "SECRET number", Base.MakerNote: b"SECRET note"}
    thumbnail = io.BytesIO()
    PHOTO.save(thumbnail, "JPEG", comment="SECRET thumbnail")
    photo = Image.new("I;16", (8, 8)) if source == "16.png" else PHOTO
    photo.save(tmp_path / source, exif=exif.tobytes() + thumbnail.getvalue(), xmp=XMP)
    assert (tmp_path / source).read_bytes().count(b"SECRET") >= 5

    assert IFD.GPSInfo not in result_of(tmp_path / source, suffix).getexif()
    assert read_picture(tmp_path / f"b.{suffix}").credit.author == "Ann"
    assert b"SECRET" not in (tmp_path / f"b.{suffix}").read_bytes()


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("source", [*TARGETS, "heic"])
def test_the_resolution_turns_with_the_picture(tmp_path, source, suffix):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif.update({Base.Orientation: 6, Base.XResolution: 300, Base.YResolution: 150})
    PHOTO.save(tmp_path / f"a.{source}", exif=exif.tobytes(), dpi=(300, 150))
    result = result_of(tmp_path / f"a.{source}", suffix)
    dpi = result.info.get("dpi") or [result.getexif()[tag] for tag in (282, 283)]
    assert result.size == (16, 32) and np.allclose(np.array(dpi, float), (150, 300), atol=0.02)


@pytest.mark.parametrize("source", ["a.tif", "a.jpg"])
@pytest.mark.parametrize("tags", [{}, {Base.XResolution: 2**31, Base.YResolution: 72}])
def test_a_missing_or_absurd_resolution_gives_none(tmp_path, source, tags):
    exif = Image.Exif()
    exif.update({Base.Artist: "Ann"} | tags)
    PHOTO.save(tmp_path / source, exif=exif)
    assert "dpi" not in result_of(tmp_path / source, "png").info


def test_a_background_moves_to_the_photos_colours_unless_it_states_none(tmp_path):
    p3 = read_picture(heic_with(tmp_path / "p3.heic", 12, 13))
    plain = read_picture(png_with(tmp_path / "plain.png", {}))
    assert np.abs(as_background(p3, plain).numpy() * 255 - FROM_P3).max() <= 1
    assert torch.equal(as_background(plain, p3), plain.image)
    assert torch.equal(as_background(p3, p3), p3.image)


def marked(height, width):
    return Picture(torch.eye(height, width)[..., None].expand(-1, -1, 3))


def test_a_mask_is_scaled_to_the_photo_but_refused_when_it_lies_on_its_side():
    for height, width in (30, 20), (64, 64):
        assert as_mask(marked(height, width), (40, 60), "").shape == (60, 40)
    with pytest.raises(DiffBodyError, match="Turn the mask"):
        as_mask(marked(20, 30), (40, 60), "--person-mask")
