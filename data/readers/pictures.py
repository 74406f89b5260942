"""Pictures, as bytes in a network's shape: the `images` source, and the files of `predict`."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from trainnet.common.errors import DataError, note
from trainnet.common.wording import counted
from trainnet.data import labels
from trainnet.data.raw_data import Array, RawData, require_fit, require_path
from trainnet.netcfg.sections.data import ImagesSpec

MAX_PIXELS = 64_000_000
_MIXED_SIZE = 64
# By name, since some of Pillow's other readers start outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = {f".{end}" for end in "png jpg jpeg jfif bmp gif tif tiff webp pgm ppm pbm".split()}  # noqa: SIM905
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "F")

Shape = tuple[int, ...]  # channels, height, width
Fitter = Callable[[Path, Shape], Array]


def _visible_entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def files_in(path: Path) -> list[Path]:
    """Return the pictures at any depth below a folder, or the file itself if it is a picture."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [
        file
        for file in found
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not file.is_dir()
    ]


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Open a picture and read its header. Errors in decoding the rest become data errors too."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's own limit, and remarks on metadata
            with Image.open(path, formats=_FORMATS) as picture:
                if picture.width * picture.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield picture
    except Image.DecompressionBombError as error:
        message = f"{path} has more than {MAX_PIXELS:,} pixels, the limit"
        raise DataError(message, help="save it smaller", file=path) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        reason = getattr(error, "strerror", None) or "it is cut off, damaged or of another kind"
        advice = f"trainnet reads {', '.join(_FORMATS)}"
        raise DataError(
            f"cannot read the picture {path}: {reason}", help=advice, file=path
        ) from error


def load_upright(path: Path, color: bool, least: tuple[int, int]) -> Image.Image:
    """Load a picture as a viewer shows it: upright, on white, in 8 bits. A large JPEG is decoded no
    finer than needed."""
    with open_picture(path) as stored:
        stored.draft(None, (2 * max(least),) * 2)
        picture = ImageOps.exif_transpose(stored)
        if picture.mode.startswith(("I", "F")):
            values = np.nan_to_num(np.asarray(picture, np.float32))
            top = 1 if picture.mode == "F" and values.max() <= 1 else 255
            top = 65535 if values.max() > 255 else top
            picture = Image.fromarray(np.rint(values.clip(0, top) * (255 / top)).astype(np.uint8))
        if picture.has_transparency_data:
            layers = picture.convert("RGBA")
            picture = Image.alpha_composite(Image.new("RGBA", layers.size, "white"), layers)
            if picture.convert("L").getextrema() == (255, 255):  # white ink on nothing
                picture = layers.getchannel("A")
        return picture.convert("RGB" if color else "L")


def resize(path: Path, shape: Shape) -> Array:
    """Load a picture as [channels, height, width], without keeping its proportions."""
    channels, height, width = shape
    picture = load_upright(path, channels == 3, (height, width))
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    return pixels.reshape(height, width, channels).transpose(2, 0, 1)


def read_files(
    origin: str, files: list[Path], shape: Shape, memory: int, fit: Fitter = resize
) -> RawData:
    """Read pictures that have no labels. Their targets are all 0."""
    needed = len(files) * int(np.prod(shape))
    require_fit(origin, needed, memory, "lower `data.size`, or use fewer pictures")
    x = np.empty((len(files), *shape), np.uint8)
    for place, file in enumerate(files):
        x[place] = fit(file, shape)
    return RawData.of(origin, x, np.zeros(len(files)), keys=("file", list(map(str, files))))


def own_split(path: Path) -> tuple[Path, Path | None]:
    """Return the folder of the training classes, and that of the test classes if the data has
    one."""
    require_path(path)
    folders = [item for item in _visible_entries(path) if item.is_dir()] if path.is_dir() else []

    def find_folder(words: str) -> Path | None:
        """Return the folder of that name, such as `test` or `seg_test`, if it has classes in it."""
        found = (f for f in folders if re.fullmatch(f"(.*[-_ ])?({words})([-_ ].*)?", f.name, re.I))
        return next((f for f in found if any(item.is_dir() for item in _visible_entries(f))), None)

    train = find_folder("train|training")
    if not train:
        return path, None
    return train, find_folder("test|testing") or find_folder("val|valid|validation")


def by_class(path: Path) -> dict[str, list[Path]]:
    require_path(path)
    folders = [item for item in _visible_entries(path) if item.is_dir()] if path.is_dir() else []
    classes = {folder.name: files for folder in folders if (files := files_in(folder))}
    if not classes:
        advice = "put the pictures of each class in a folder named after it"
        raise DataError(f"{path} has no folders with pictures", help=advice, file=path)
    return classes


def settled(path: Path, spec: ImagesSpec) -> ImagesSpec:
    """Fill in `size` and `color` from the pictures' headers."""
    sizes = set()
    has_color = False
    if spec.size is None or spec.color is None:
        for file in (file for files in by_class(path).values() for file in files):
            with open_picture(file) as picture:
                sizes.add((picture.height, picture.width))
                has_color |= picture.mode not in _GREY_MODES
    size = spec.size or (sizes.pop() if len(sizes) == 1 else (_MIXED_SIZE,))
    color = has_color if spec.color is None else spec.color
    return spec.model_copy(update={"size": (size * 2)[:2], "color": color})


def read_classes(path: Path, shape: Shape, memory: int, fit: Fitter = resize) -> RawData:
    classes = by_class(path)
    files = [file for members in classes.values() for file in members]
    raw_data = read_files(str(path), files, shape, memory, fit)
    y = np.repeat(labels.as_array(list(classes)), list(map(len, classes.values())))
    found = [file for file in path.rglob("*") if file.is_file() and not file.name.startswith(".")]
    others = sorted(set(found) - set(files))
    notes = []
    if others:
        what = f"{counted(len(others), 'file')} that are no pictures in a class's folder"
        notes.append(note(f"passed over {what}, such as {others[0]}"))
    return replace(raw_data, targets=y, warnings=tuple(notes))
