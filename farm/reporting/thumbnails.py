"""Small copies of a few of a run's images. Imported only when the user asks for them."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image
from pydantic import ValidationError

from farm.cache import Cache
from farm.data.decode import Decoding, read_picture
from farm.data.picture import UnreadableImage
from farm.data.survey import list_data
from farm.errors import FarmError
from farm.progress import Progress
from farm.reporting.results import Results
from farm.spec.data import DataSpec

SIDE = 320  # twice the size at which they are shown
_CURE = "Say where the run's data is with --data PATH, or leave out --images."


def thumbnails(results: Results, rows: Sequence[int], data: Path | None) -> list[str]:
    """A data URL for each of these rows of `samples.parquet`. Only pixels are kept, and no metadata."""
    settings = results.spec.get("data", {}) | ({"path": data} if data else {})
    try:
        root = list_data(DataSpec.model_validate(settings), Cache.default(), Progress()).root
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise FarmError(f"cannot look for the images: {reason.removeprefix('Value error, ')}") from None
    except FarmError as error:
        raise FarmError(f"cannot find the images ({error}) {_CURE}") from None
    samples = results.folder.table("samples")
    urls = []
    for row in rows:
        sample = samples.slice(row, 1).to_pylist()[0]
        try:
            picture = read_picture(root / sample["path"], SIDE, sample.get("box"))
        except UnreadableImage as error:
            raise FarmError(f"cannot show {root / sample['path']}: {error}. {_CURE}") from None
        levels = Decoding.spanning(int(picture.pixels.min()), int(picture.pixels.max()), SIDE)
        file = io.BytesIO()
        Image.fromarray(levels.to_bytes(picture.pixels, picture.inverted)).save(file, "JPEG", quality=88)
        urls.append(f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}")
    return urls
