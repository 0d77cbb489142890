"""A file of what each call falls short of, which later inspections are held to."""

from pathlib import Path

from .programs import Failure

Record = dict[str, list[str]]  # the names of limits and safeguards, by call
SEPARATOR = " ->"


def read(path: Path) -> Record:
    record = {}
    for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
        call, separator, names = line.rpartition(SEPARATOR)
        if separator:
            record[call] = names.split()
        elif line.strip() and not line.startswith("#"):
            raise Failure(f"{path}:{number}: expected a call, '{SEPARATOR}' and what it breaks")
    return record


def write(path: Path, record: Record, made_with: str) -> None:
    lines = [f"# What each call breaks or lacks, with {made_with}. See bench/inspect --update."]
    lines += [" ".join([call + SEPARATOR, *names]) for call, names in record.items()]
    path.write_text("\n".join(lines) + "\n")


def regressions(record: Record, found: dict[str, dict[str, str]]) -> list[str]:
    lines = []
    for call, shortfalls in found.items():
        if call not in record:
            lines.append(f"{call}: it is not in the record")
        elif new := [
            f"{name} ({words})" for name, words in shortfalls.items() if name not in record[call]
        ]:
            lines.append(f"{call}: now breaks {', '.join(new)}")
    return lines


def improved(record: Record, found: dict[str, dict[str, str]]) -> list[str]:
    return [
        call for call, shortfalls in found.items() if set(record.get(call, ())) - set(shortfalls)
    ]
