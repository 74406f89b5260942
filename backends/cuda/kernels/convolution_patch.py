"""The geometry of the patches that a convolution's product may read its windows from."""

from dataclasses import replace

import numpy as np

from trainnet.backends.cuda.product import Product
from trainnet.backends.cuda.tiling import TILE_ROWS
from trainnet.netcfg.geometry import Window


def with_patches(
    product: Product,
    window: Window,
    channels: int,
    pooling: Window | None = None,
    flips: bool = False,
) -> Product:
    """Return `product` with the option of patches, if they suit it. With `flips` it goes back
    through `window`, which is a convolution of dy with the taps in reverse."""
    if channels % 8 or window.taps == 1 or (flips and any(axis.stride > 1 for axis in window.axes)):
        return product
    axes = window.zyx
    sizes = [axis.size + axis.reach - 1 if flips else axis.padded for axis in axes]
    image = {
        name: {
            "SIZE": size,
            "REAL": axis.output if flips else axis.size,
            "BEFORE": axis.reach - 1 - axis.padding if flips else axis.padding,
            "FILTER": axis.filter,
            "STRIDE": axis.stride,
            "DILATION": axis.dilation,
        }
        for name, axis, size in zip("ZYX", axes, sizes, strict=True)
    }
    # Where each window of an image starts, in the order of the product's rows.
    places = np.ix_(
        *(axis.stride * np.arange(axis.size if flips else axis.output) for axis in axes)
    )
    starts = np.ravel_multi_index(places, sizes)
    if pooling:
        split = [count for axis in pooling.zyx for count in (axis.output, axis.filter)]
        starts = starts.reshape(split).transpose(0, 2, 4, 1, 3, 5)
    reach = int(np.ravel_multi_index([axis.reach - 1 for axis in axes], sizes)) + 1

    def floats(rows: int) -> int:
        tops = np.arange(0, starts.size, np.gcd(rows, starts.size))
        images, lasts = np.divmod(tops + rows - 1, starts.size)
        spans = images * np.prod(sizes) + starts.flat[lasts] - starts.flat[tops]
        return (int(spans.max()) + reach) * (channels + 4)

    return replace(
        product,
        sizes=replace(product.sizes, patch_floats=tuple(map(floats, TILE_ROWS))),
        constants={**product.constants, "Image": {**image, "CHANNELS": channels, "FLIPS": flips}},
    )
