"""Decodes pictures, and fits them to a network's shape."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from trainnet.common.errors import DataError, Diagnostic, note
from trainnet.common.wording import counted
from trainnet.data.raw_data import LARGEST, Array
from trainnet.netcfg.sections.data import WHITE, ImagesSpec

MAX_PIXELS = 64_000_000
_MIXED_SIZE = 64
_STRAYS = 0.05  # deeper pictures than the rest, up to this fraction, do not decide the depth
# By name, since some of Pillow's other readers start outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_GREY_MODES = ("1", "L", "LA", "F")  # and those of integers, which start with `I`
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap height and width
# Pillow keeps the high byte of 16-bit colour. Read in the other byte order, it gives the low one.
_OTHER_ORDER = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA")
    for order, other in ("BL", "LB", "NB")
}
_DEPTH_WORDS = {8: "8 bits", 16: "16 bits", 32: "floats"}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Picture = Path | Image.Image
Shape = tuple[int, ...]  # channels, height, width


@dataclass(frozen=True)
class Header:
    """What a picture's file says of it, before it is decoded."""

    size: tuple[int, int]  # height and width, once it is upright
    has_color: bool
    depth: int


@contextmanager
def _opened(source: Picture) -> Iterator[Image.Image]:
    """Open a picture and read its header. Errors in decoding the rest become data errors too."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's own limit, and remarks on metadata
            if isinstance(source, Image.Image):
                yield source
                return
            # Given a path, Pillow would map the file, which garbles a TIFF that must be turned.
            with source.open("rb") as file, Image.open(file, formats=_FORMATS) as picture:
                if picture.width * picture.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield picture
    except Image.DecompressionBombError as error:
        reason = f"it has more than {MAX_PIXELS:,} pixels, the limit"
        raise _unusable(source, reason, "save it smaller") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        reason = getattr(error, "strerror", None) or "it is cut off, damaged or of another kind"
        raise _unusable(source, reason, f"trainnet reads {', '.join(_FORMATS)}") from error


def name_of(source: Picture) -> str:
    return str(source) if isinstance(source, Path) else getattr(source, "filename", "") or "given"


def _unusable(source: Picture, reason: str, advice: str) -> DataError:
    file = source if isinstance(source, Path) else None
    return DataError(f"cannot read the picture {name_of(source)}: {reason}", help=advice, file=file)


def _raw_mode(tile: "ImageFile._Tile") -> object:
    return tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args


def _has_deep_color(picture: Image.Image) -> bool:
    return any(_raw_mode(tile) in _OTHER_ORDER for tile in getattr(picture, "tile", [])[:1])


def _depth_of(picture: Image.Image) -> int:
    if picture.mode == "F":
        return 32
    return 16 if picture.mode.startswith("I") or _has_deep_color(picture) else 8


def read_headers(files: Sequence[Path]) -> dict[Path, Header]:
    """Return the header of each file that has one. Damaged files are reported when decoded."""
    headers = {}
    for file in files:
        with suppress(DataError), _opened(file) as picture:
            depth = _depth_of(picture)
            # The base class reads only the header, where a PNG's own method would decode it all.
            orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation)
            is_turned = orientation in _TURNED and picture.format != "TIFF"  # whose size is upright
            size = picture.size if is_turned else (picture.height, picture.width)
            is_grey = picture.mode in _GREY_MODES or picture.mode.startswith("I")
            headers[file] = Header(size, not is_grey, depth)
    return headers


def settled(spec: ImagesSpec, headers: dict[Path, Header]) -> tuple[ImagesSpec, list[Diagnostic]]:
    """Fill in `size`, `color` and, unless all is bytes, `depth`. Tell of other depths."""
    sizes = {header.size for header in headers.values()}
    size = spec.size or (sizes.pop() if len(sizes) == 1 else (_MIXED_SIZE,))
    color = spec.color
    if color is None:
        color = len(spec.mean or ()) == 3 or any(header.has_color for header in headers.values())
    depths = Counter(header.depth for header in headers.values())
    usual = [depth for depth, count in depths.items() if count > _STRAYS * len(headers)]
    own_depth = max(usual, default=8)
    depth = spec.depth or own_depth
    stated = None if depth == own_depth == 8 else depth
    keys = {"size": (size * 2)[:2], "color": color, "depth": stated}
    notes = []
    if others := [file for file, header in headers.items() if header.depth != depth]:
        what = f"{counted(len(others), 'picture')} to the {_DEPTH_WORDS[depth]} of `data.depth`"
        notes.append(note(f"converted {what}, such as {others[0]}; white stays white"))
    return spec.model_copy(update=keys), notes


def load_upright(source: Picture, color: bool, least: int) -> Image.Image:
    """Load a picture as a viewer shows it: upright, on white, in 8 bits.

    A large JPEG is decoded no finer than its sides need to be: at least `least` pixels.
    """
    with _opened(source) as stored:
        if isinstance(source, Path):  # a caller's own picture must not change
            stored.draft(None, (2 * least, 2 * least))
        picture = ImageOps.exif_transpose(stored)
        if picture.mode.startswith(("I", "F")):
            values = _deep_values(source, picture, 8)
            picture = Image.fromarray(np.rint(values.clip(0, 255)).astype(np.uint8))
        if picture.has_transparency_data:
            layers = picture.convert("RGBA")
            picture = Image.alpha_composite(Image.new("RGBA", layers.size, "white"), layers)
            if picture.convert("L").getextrema() == (255, 255):  # white ink on nothing
                picture = layers.getchannel("A")
        return picture.convert("RGB" if color else "L")


def _deep_values(source: Picture, picture: Image.Image, depth: int) -> Array:
    """Return a grey picture of 16 bits or of floats, in the units of `depth`."""
    own = _depth_of(picture)
    values = np.asarray(picture, np.float32)
    if not (np.abs(values) <= LARGEST).all():
        raise _unusable(source, "some of its pixels are not finite", "give those a value")
    if own != depth and values.max() > 2 * WHITE[own]:
        reason = f"it goes up to {values.max():g}, but {WHITE[own]:,} counts as white"
        advice = f"the model's pictures have {_DEPTH_WORDS[depth]}, so save this one likewise"
        raise _unusable(source, reason, advice)
    scaled: Array = values * (WHITE[depth] / WHITE[own])
    return scaled


def _deep_color(path: Path) -> Array:
    """Return a 16-bit colour picture as [height, width, 3], upright and on white."""

    def swapped(tile: "ImageFile._Tile") -> "ImageFile._Tile":
        other = _OTHER_ORDER[str(_raw_mode(tile))]
        rest = tile.args[1:] if isinstance(tile.args, tuple) else None
        return tile._replace(args=other if rest is None else (other, *rest))

    with _opened(path) as high, _opened(path) as low:
        assert isinstance(low, ImageFile.ImageFile)
        low.tile = list(map(swapped, low.tile))
        values: Array = 256 * np.asarray(ImageOps.exif_transpose(high), np.float32)
        values += np.asarray(ImageOps.exif_transpose(low))
    if values.shape[2] == 4:
        values = WHITE[16] + (values[..., :3] - WHITE[16]) * (values[..., 3:] / WHITE[16])
    return values


@dataclass(frozen=True)
class Fitter:
    """A fitter loads pictures as [channels, height, width], in the units of `depth`.

    With `resize`, a picture's shorter side is scaled to that and its middle is cut out. Without, it
    is stretched.
    """

    shape: Shape
    resize: int | None = None
    depth: int = 8

    @classmethod
    def of(cls, spec: ImagesSpec) -> "Fitter":
        """Return the fitter of a spec whose `size` and `color` are settled."""
        assert spec.size
        return cls((3 if spec.color else 1, *spec.size), spec.resize, spec.depth or 8)

    @property
    def dtype(self) -> str:
        return "uint8" if self.depth == 8 else "float32"

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * np.dtype(self.dtype).itemsize

    def __call__(self, source: Picture) -> Array:
        channels, height, width = self.shape
        if self.depth > 8 and (planes := self._deep_planes(source)) is not None:
            fitted = [np.asarray(self._fitted(Image.fromarray(plane))) for plane in planes]
            return np.broadcast_to(fitted, self.shape)
        picture = load_upright(source, channels == 3, self.resize or max(height, width))
        pixels = np.asarray(self._fitted(picture)).reshape(height, width, channels)
        if self.depth > 8:
            pixels = pixels * np.float32(WHITE[self.depth] / WHITE[8])
        return pixels.transpose(2, 0, 1)

    def _deep_planes(self, source: Picture) -> Array | None:
        """Return a picture as [channels or 1, height, width] floats, or None if it has 8 bits."""
        with _opened(source) as stored:
            if stored.mode.startswith(("I", "F")):
                return _deep_values(source, ImageOps.exif_transpose(stored), self.depth)[None]
            if not (isinstance(source, Path) and _has_deep_color(stored)):
                return None
        values = _deep_color(source) * np.float32(WHITE[self.depth] / WHITE[16])
        planes: Array = values.transpose(2, 0, 1) if self.shape[0] == 3 else (values @ _LUMA)[None]
        return planes

    def _fitted(self, picture: Image.Image) -> Image.Image:
        _, height, width = self.shape
        box = None
        if self.resize:
            left, right = self._middle(picture.width, min(picture.size), width)
            top, bottom = self._middle(picture.height, min(picture.size), height)
            box = left, top, right, bottom
        return picture.resize((width, height), Image.Resampling.BILINEAR, box)

    def _middle(self, side: int, shorter: int, kept: int) -> tuple[float, float]:
        """Return where the centre crop begins and ends on a side, rounded as torchvision does."""
        assert self.resize
        resized = self.resize * side // shorter
        start = round((resized - kept) / 2)
        return start * side / resized, (start + kept) * side / resized
