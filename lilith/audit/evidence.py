"""What a run read and computed, as the audit is given it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lilith.audit.quotes import Searchable
from lilith.audit.source_lines import source_key
from lilith.core.urls import is_web
from lilith.documents.structure import Structure


@dataclass(frozen=True)
class Reading:
    """A text that the run read from a page, a file or a tool, and not from the model."""

    name: str
    text: Searchable
    day: str = ""  # when it was read
    is_speech: bool = False  # a machine wrote it down from a recording


@dataclass(frozen=True)
class Sighting:
    """A picture that a model looked at. What it saw there is not the source's own words."""

    name: str
    said: str = ""  # by a vision model; empty where the main model was shown the picture
    asked: str = ""  # of the vision model
    pages: tuple[int, ...] = ()  # that the main model was shown, where the source has pages
    is_from_tool: bool = False  # a user's or an MCP tool gave the picture, and `name` is the tool's


@dataclass(frozen=True)
class CodeRun:
    """The text that the model gave a tool with effects, and its output if it was code that ran."""

    code: str
    output: str = ""
    files: tuple[str, ...] = ()  # the sources that the code opened, itself or through a tool
    path: str = ""  # the file that the text was written to, if it was no code


@dataclass(frozen=True)
class Evidence:
    """Everything that an answer is checked against."""

    question: str  # all that the user said, and the day's date
    readings: Sequence[Reading] = ()
    cells: Sequence[CodeRun] = ()
    visited: Sequence[str] = ()  # addresses that answered, with or without a text
    files: Sequence[str] = ()  # in the workspace, to which the answer may link
    own: Sequence[Reading] = ()  # what was read of Lilith's own briefings, which are no sources
    documents: Sequence[str] = ()  # the paths of all lent and attached files, read or not
    sightings: Sequence[Sighting] = ()
    changed: Sequence[str] = ()  # lent files whose old texts are not among the readings

    def named(self, source: str) -> list[Reading]:
        """Return what was read under this name, the fullest text first."""
        names = set(matching_names(source, [reading.name for reading in self.readings]))
        found = (reading for reading in self.readings if reading.name in names)
        return sorted(found, key=lambda reading: -len(reading.text.raw))

    def own_with(self, words: str) -> Reading | None:
        """Return the briefing in which these words stand, if there is one."""
        return next((reading for reading in self.own if reading.text.find(words)), None)


def only_in_own(reading: Reading) -> str:
    """Return why something that stands in one of Lilith's briefings gets no tick."""
    return f"It stands in {reading.name}, but Lilith wrote that file, so it is no source."


def matching_names(source: str, names: Sequence[str]) -> list[str]:
    """Return the names that a cited source may mean.

    A file may be cited by the archive that holds it, or without its folder.
    """
    wanted = source_key(source)
    keys = {name: source_key(name) for name in dict.fromkeys(names)}
    files = {name: key for name, key in keys.items() if not is_web(name)}
    same = [name for name, key in keys.items() if key == wanted]
    inside = [name for name, key in files.items() if "." in wanted and key.startswith(f"{wanted}/")]
    if same or inside:
        return [*same, *inside]
    return [name for name, key in files.items() if key.endswith(f"/{wanted}")]


def readings_of(name: str, text: str, day: str = "", is_speech: bool = False) -> Iterator[Reading]:
    """Yield a text as one reading, or an archive as one for its list and one for each member."""
    if not text.startswith("Archive of "):
        yield Reading(name, Searchable(text), day, is_speech)
        return
    for member, content in Structure(text).archived_files():
        inner = f"{name}/{member}" if member and not is_web(name) else name
        yield Reading(inner, Searchable(content), day)
