"""Frames from a video file or a folder of pictures, and H.264 files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from jaxtyping import Float

from dgsynergy.errors import ImageError
from dgsynergy.io.folders import frames_under
from dgsynergy.io.images import Photo, Picture, check_size, read_photo

DEFAULT_RATE = 30.0
MAX_FRAMES = 1_000_000
# Not playlists, which make FFmpeg open further files and addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,webm,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,gif"}
_TICK, _BT601 = Fraction(1, 90_000), 6


@dataclass(frozen=True)
class Video:
    """Yields each upright frame with its time in seconds from the first. It can be read again."""

    path: Path
    rate: float = DEFAULT_RATE  # of a folder, or of a file that gives no times
    intrinsics: Float[np.ndarray, "3 3"] | None = None

    def __iter__(self) -> Iterator[tuple[float, Photo]]:
        first = None
        for number, (time, photo) in enumerate(self._folder() if self.path.is_dir() else self._file()):
            first = first or photo
            if photo.size != first.size:
                raise ImageError(f"{photo.path or self.path}: frame {number} differs in size from the first")
            if number >= MAX_FRAMES:
                raise ImageError(f"{self.path}: over the limit of {MAX_FRAMES:,} frames")
            yield time, replace(photo, intrinsics=first.intrinsics if self.intrinsics is None else self.intrinsics)
        if first is None:
            raise ImageError(f"{self.path}: it holds no frames")

    def _folder(self) -> Iterator[tuple[float, Photo]]:
        return ((number / self.rate, read_photo(path)) for number, path in enumerate(frames_under(self.path)))

    def _file(self) -> Iterator[tuple[float, Photo]]:
        try:
            with self.path.open("rb") as file, av.open(file, "r", container_options=_OPTIONS) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise ImageError(f"{self.path}: it holds no video in a codec that we read")
                check_size(stream.codec_context.width, stream.codec_context.height, str(self.path))
                if stream.frames > MAX_FRAMES:
                    raise ImageError(f"{self.path}: over the limit of {MAX_FRAMES:,} frames")
                step, start, time = 1 / float(stream.guessed_rate or self.rate), None, -np.inf
                for frame in self._decoded(container, stream):
                    start = (frame.time or 0.0) if start is None else start
                    stamped = (frame.time or 0.0) - start
                    time = stamped if stamped > time + 1e-4 else time + step  # stamps can be missing or repeat
                    yield time, Photo.of(_upright(frame, stream))
        except (OSError, av.FFmpegError) as error:
            raise ImageError(f"{self.path}: not a video that we read ({error.strerror})") from error

    def _decoded(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        """FFmpeg takes the end of a truncated file for the end of the video, so its stated length is checked."""
        reached = 0.0
        for packet in container.demux():  # the sound may outlast the pictures
            reached = max(
                reached, float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * (packet.time_base or 0))
            )
            if packet.stream is stream:
                with suppress(av.InvalidDataError):  # players skip a damaged frame too
                    yield from stream.decode(packet)
        stated = (container.duration or 0) / av.time_base
        if container.format.name == "avi":  # FFmpeg shortens its duration to what is there
            stated = float(stream.frames * (stream.time_base or 0))
        if reached + 1 < 0.95 * stated:
            raise ImageError(f"{self.path}: it is cut short, after {reached:.1f} of {stated:.1f} seconds")


def _upright(frame: av.VideoFrame, stream: av.VideoStream) -> Picture:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    picture = frame.to_ndarray(width=width, format="rgb24")
    if matrix := frame.side_data.get("DISPLAYMATRIX"):  # it may mirror as well as turn
        across, down = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].T
        picture = picture.swapaxes(0, 1) if abs(across[1]) > abs(across[0]) else picture
        picture = picture[:: -1 if down.sum() < 0 else 1, :: -1 if across.sum() < 0 else 1]
    return np.ascontiguousarray(picture)


def write_video(file: BinaryIO, frames: Iterable[tuple[float, Picture]], size: tuple[int, int], rate: float) -> None:
    """An MP4 whose frames keep their own times."""
    with av.open(file, "w", "mp4") as container:
        options = {"crf": "21", "preset": "veryfast"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.height, codec.width = (side + side % 2 for side in size)  # H.264 needs even sides
        codec.pix_fmt, codec.time_base = "yuv420p", _TICK
        codec.colorspace = _BT601  # unless told, players assume other colours for large frames
        for time, picture in frames:
            even = np.pad(picture, [(0, size[0] % 2), (0, size[1] % 2), (0, 0)], "edge")
            frame = av.VideoFrame.from_ndarray(even, "rgb24")
            frame.pts, frame.time_base = round(time / _TICK), _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
