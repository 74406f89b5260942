"""The keys of `data.augment`, which changes each training sample at random."""

from pydantic import Field

from trainnet.netcfg.fields import Natural, Spec

IMAGE_KEYS = ("rotate", "flip", "crop", "color")
MOVING_KEYS = ("shift", "rotate", "flip", "crop")
VALUE_KEYS = ("blend", "scale", "noise")


class AugmentSpec(Spec):
    """Random changes to each training sample. What enters at an image's edges is 0 in the data's
    units. A sequence repeats its first or last step."""

    shift: Natural = Field(
        0,
        description="Move an image by up to this many whole pixels on each axis, or a sequence "
        "of vectors by up to this many steps.",
    )
    rotate: float = Field(0, ge=0, le=180, description="Turn by up to this many degrees.")
    flip: bool = Field(False, description="Mirror half of the images left to right.")
    crop: float = Field(
        1, gt=0, le=1, description="Zoom in on a part that has at least this fraction of the area."
    )
    color: float = Field(
        0,
        ge=0,
        lt=1,
        description="Change brightness, contrast and saturation, each by up to this fraction.",
    )
    scale: float = Field(
        0, ge=0, lt=1, description="Grow or shrink the normalized values by up to this fraction."
    )
    noise: float = Field(
        0, ge=0, le=1e6, description="Add noise of this deviation to the normalized values."
    )
    blend: float = Field(
        0,
        ge=0,
        le=10,
        description="In a sequence of vectors, add to each normalized channel a random blend of "
        "all, of about this deviation. That resembles a sensor that is worn at another angle.",
    )

    @property
    def keys_in_use(self) -> list[str]:
        """Return the keys that change something."""
        fields = type(self).model_fields
        return [key for key, field in fields.items() if getattr(self, key) != field.default]
