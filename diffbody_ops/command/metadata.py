"""A photo's resolution and credit. No other metadata is read, so none can reach a result."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from PIL import Image, IptcImagePlugin
from PIL.ExifTags import Base

Dpi = tuple[float, float]

_INCH, _CM = 2, 3
_UNITS_PER_INCH = {_INCH: 1.0, _CM: 2.54}
_M_PER_INCH = 0.0254
# JPEG holds no more, and only a damaged tag says more.
_LARGEST_DPI = 65535
_IPTC_BYLINE, _IPTC_COPYRIGHT = (2, 80), (2, 116)
_DC = "{http://purl.org/dc/elements/1.1/}"
_XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:creator><rdf:Seq><rdf:li>{}</rdf:li></rdf:Seq></dc:creator>
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">{}</rdf:li></rdf:Alt></dc:rights>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


@dataclass(frozen=True)
class Credit:
    author: str = ""
    copyright: str = ""

    @property
    def exif_tags(self) -> dict[int, bytes]:
        """In UTF-8, as photo editors write them. Pillow would turn © in a text into ?."""
        tags = {Base.Artist.value: self.author, Base.Copyright.value: self.copyright}
        return {tag: text.encode() for tag, text in tags.items() if text}

    @property
    def exif(self) -> bytes:
        exif = Image.Exif()
        exif.update(self.exif_tags)
        return exif.tobytes() if exif else b""

    @property
    def xmp(self) -> bytes:
        """For a TIFF of 16 bits, into which libvips writes no EXIF."""
        texts = escape(self.author), escape(self.copyright)
        return _XMP.format(*texts).encode() if any(texts) else b""

    @property
    def png_texts(self) -> dict[str, str]:
        texts = {"Author": self.author, "Copyright": self.copyright}
        return {key: text for key, text in texts.items() if text}


def read_credit(file: Image.Image) -> Credit:
    """From EXIF, or else XMP, IPTC or PNG's own text."""
    exif, xmp, iptc = file.getexif(), ElementTree.Element("none"), None
    # Damaged notes are no reason to refuse a photo.
    with suppress(ElementTree.ParseError, TypeError, ValueError):
        packet = file.info.get("xmp") or file.info.get("XML:com.adobe.xmp", "")
        xmp = ElementTree.fromstring(packet.rstrip(b"\0") if isinstance(packet, bytes) else packet)
    with suppress(OSError, SyntaxError, TypeError, IndexError):
        iptc = IptcImagePlugin.getiptcinfo(file)  # type: ignore[arg-type]

    def first(tag: int, xmp_path: str, record: tuple[int, int], key: str) -> str:
        in_xmp = [item.text for item in xmp.iterfind(f".//{_DC}{xmp_path}")]
        places = exif.get(tag), in_xmp, (iptc or {}).get(record), file.info.get(key)
        return next(filter(None, map(_text, places)), "")

    return Credit(
        first(Base.Artist, "creator/*/*", _IPTC_BYLINE, "Author"),
        # Further items of the rights are translations.
        first(Base.Copyright, "rights/*/{*}li[1]", _IPTC_COPYRIGHT, "Copyright"),
    )


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return "; ".join(filter(None, map(_text, value)))
    if not isinstance(value, str | bytes):
        return ""
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    # Pillow reads every such field as Latin-1, though most are UTF-8.
    with suppress(UnicodeError):
        text = text.encode("latin-1").decode()
    return "; ".join(filter(None, map(str.strip, text.split("\0"))))


def read_dpi(file: Image.Image) -> Dpi | None:
    """Along the stored picture's x and y."""
    exif = file.getexif()
    # From a TIFF's or a JPEG's tags, Pillow makes up a resolution where they state none.
    has_tags = file.format in ("TIFF", "JPEG", "MPO") and not file.info.get("jfif_unit")
    if "dpi" in file.info and not has_tags:
        x, y = file.info["dpi"]
    else:
        scale = _UNITS_PER_INCH.get(exif.get(Base.ResolutionUnit, _INCH), 0.0)
        try:
            x, y = (float(exif[tag]) * scale for tag in (Base.XResolution, Base.YResolution))
        except (KeyError, TypeError, ValueError):
            return None
    return (_tidy(x), _tidy(y)) if 0 < x <= _LARGEST_DPI and 0 < y <= _LARGEST_DPI else None


def _tidy(dpi: float) -> float:
    """PNG counts whole dots a metre, which turns 300 dpi into 299.9994."""
    return float(round(dpi) if abs(dpi - round(dpi)) < _M_PER_INCH / 2 else dpi)
