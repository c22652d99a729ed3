"""Listing the images of a directory or a ZIP archive, each with its class."""

import contextlib
import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from deepjury.io.files import IMAGE_SUFFIXES
from deepjury.io.image_file import ImageFile

_UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".jxl", ".dcm")
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(train(?:ing)?)|test(?:ing)?|val(?:id(?:ation)?)?|dev|eval|holdout)(?:set|data)?(?![a-z])"
)
#: The prefixes of the names of hidden files, and of thumbnail and trash directories.
_HIDDEN_PREFIXES = (".", "__MACOSX", "@eaDir", "@__thumb", "@Recycle", "#recycle", "$RECYCLE.BIN", "$Recycle.Bin")
_FOLD_NAME = re.compile(r"(?:fold|split)[-_ ]?\d+")

PathParts = tuple[str, ...]


@dataclass(frozen=True)
class ImageListing:
    """Images in sorted order, by the parts of their paths below the root."""

    paths: list[PathParts]
    get_file: Callable[[PathParts], ImageFile]
    notes: tuple[str, ...]


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def format_path(parts: PathParts) -> str:
    """Join `parts` as valid Unicode. The bytes of a name that is not UTF-8 are escaped."""
    return os.fsencode("/".join(parts)).decode("utf-8", "backslashreplace")


@contextlib.contextmanager
def list_images(source: Path, labelled: bool) -> Iterator[ImageListing]:
    """List a directory, a ZIP archive or a single image. If `labelled`, a linked file is listed once."""
    if source.is_file() and not is_image_name(source.name):
        with zipfile.ZipFile(source) as archive:
            members = {
                tuple(re.split(r"[/\\]", member.filename.removeprefix("./"))): member
                for member in archive.infolist()
                if not member.is_dir()
            }
            if any(member.flag_bits & 1 for member in members.values()):
                raise ValueError("it is encrypted; unpack it first")
            paths, notes = _select_images(sorted(members))
            yield ImageListing(
                paths, lambda parts: ImageFile.from_path(source, format_path(parts), members[parts].filename), notes
            )
        return
    root = source if source.is_dir() else source.parent
    real_paths = dict(_walk_directory(root.resolve(), ()) if source.is_dir() else [((source.name,), None)])
    paths, notes = _select_images(sorted(real_paths))
    if labelled and any(real_paths.values()):
        unique_paths = _remove_links(root.resolve(), {parts: real_paths[parts] for parts in paths})
        if repeat_count := len(paths) - len(unique_paths):
            paths, notes = (unique_paths, (*notes, f"skipped {repeat_count:,} links to images that are already read"))
    yield ImageListing(paths, lambda parts: ImageFile.from_path(root.joinpath(*parts), format_path(parts)), notes)


def get_labels(paths: list[PathParts]) -> list[str | None]:
    """Return each image's top-level directory. A sole directory around the others is not a class."""
    depth = 0
    while len({parts[depth] for parts in paths}) == 1:
        if not any(len(parts) > depth + 2 for parts in paths):
            break
        depth += 1
    labels = [format_path(parts[depth : depth + 1]) if len(parts) > depth + 1 else None for parts in paths]
    if splits := _find_splits({label for label in labels if label}):
        raise ValueError(
            f"its subdirectories {', '.join(splits)} are parts of a data set, not classes; give one of them "
            "(from an archive, after unpacking it)"
        )
    return labels


def _find_splits(names: set[str]) -> list[str]:
    """Return the names that are splits. A class named train, beside bus and car, is not one."""
    words = {name: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in sorted(names)}
    matches = {name: match for name, word in words.items() if (match := _SPLIT_WORD.search(word))}
    stems = {name: re.sub(r"[\W\d_]", "", _SPLIT_WORD.sub("", words[name])) for name in matches}
    training_stems = {stems[name] for name, match in matches.items() if match[1]}
    has_pair = any(not match[1] and stems[name] in training_stems for name, match in matches.items())
    if has_pair or (len(matches) == len(names) > 1 and len(set(stems.values())) == 1):
        return list(matches)
    return list(words) if all(map(_FOLD_NAME.fullmatch, words.values())) else []


def _select_images(paths: list[PathParts]) -> tuple[list[PathParts], tuple[str, ...]]:
    images, other_suffixes = [], Counter[str]()
    for parts in paths:
        is_hidden = any(part.startswith(_HIDDEN_PREFIXES) for part in parts)
        if is_image_name(parts[-1]) and not is_hidden:
            images.append(parts)
        elif parts[-1].lower().endswith(_UNSUPPORTED_SUFFIXES) and not is_hidden:
            raise ValueError(f"the format of {format_path(parts)} is not supported; convert it to PNG or JPEG")
        else:
            other_suffixes["hidden" if is_hidden else Path(parts[-1]).suffix.lower() or "no suffix"] += 1
    kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in other_suffixes.most_common(5))
    if not images:
        raise ValueError("it holds no image" + (f", only other files ({kinds})" if kinds else ""))
    return images, (f"skipped files that are not images: {kinds}",) if kinds else ()


def _walk_directory(
    directory: Path, parts: PathParts, ancestors: tuple[Path, ...] = (), is_linked: bool = False
) -> Iterator[tuple[PathParts, Path | None]]:
    """Yield each file below the resolved `directory`, with its real path if it is reached through a link."""
    ancestors = (*ancestors, directory)
    with os.scandir(directory) as iterator:
        entries = list(iterator)
    for entry in entries:
        is_link = is_linked or entry.is_symlink()
        if not entry.is_dir():
            yield (*parts, entry.name), Path(os.path.realpath(entry)) if is_link else None
            continue
        real_path = Path(entry).resolve()
        if not any(ancestor.is_relative_to(real_path) for ancestor in ancestors):  # else the link is a cycle
            yield from _walk_directory(real_path, (*parts, entry.name), ancestors, is_link)


def _remove_links(root: Path, real_paths: dict[PathParts, Path | None]) -> list[PathParts]:
    """Keep one path for each file: the file itself if it lies in a class directory, else its first link."""
    kept: dict[Path, PathParts] = {}
    for parts in sorted(real_paths, key=lambda parts: (len(parts) == 1, real_paths[parts] is not None)):
        first_parts = kept.setdefault(real_paths[parts] or root.joinpath(*parts), parts)
        if real_paths[first_parts] and len(parts) > 1 and first_parts[0] != parts[0]:
            raise ValueError(
                f"{format_path(first_parts)} and {format_path(parts)} are links to one file in two classes"
            )
    return sorted(kept.values())
