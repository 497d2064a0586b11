"""Writes the files of a run. Each gets the first unused name, so no existing file is replaced."""

import contextlib
import itertools
import json
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from aiwc.model.result import Result
from aiwc.output.original_csv import format_original_csv
from aiwc.support.files import FilePath, atomic_write
from aiwc_simulator.errors import InputError
lazy from aiwc.launches.formats.toml_writer import save_launch
lazy from aiwc.model.launch import Launch
lazy from aiwc.tools.capture.statistics import KernelStatistics


class OutputDirectory:
    def __init__(self, path: FilePath) -> None:
        self.path = Path(path)
        self._next_numbers: Counter[str] = Counter()
        with self.translate_errors():
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"cannot write in {self.path}: it is not a directory")
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()

    @contextlib.contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write in {self.path}: {error.strerror}") from None

    def create_file(self, names: Iterable[str]) -> BinaryIO:
        """Create and open the first of `names` that does not exist."""
        for name in names:
            with contextlib.suppress(FileExistsError):
                return (self.path / name).open("xb")
        raise FileExistsError

    def iter_numbered_names(self, stem: str, suffix: str, min_number: int = 0) -> Iterator[str]:
        for number in itertools.count(max(min_number, self._next_numbers[stem])):
            self._next_numbers[stem] = number + 1
            yield f"{stem}_{number}{suffix}"

    def write_file(self, names: Iterable[str], text: str) -> Path:
        with self.translate_errors():
            file = self.create_file(names)
            try:
                with file:
                    file.write(text.encode())
            except OSError:
                Path(file.name).unlink()
                raise
        return Path(file.name)


class ResultDirectory(OutputDirectory):
    """Writes results. `results.json` is valid JSON after every launch, so it survives if this process is killed."""

    def __init__(self, path: FilePath) -> None:
        super().__init__(path)
        self.results_file: Path | None = None
        self._append_offset = 0

    def create_results_file(self) -> None:
        self.results_file = self.write_file(
            itertools.chain(["results.json"], self.iter_numbered_names("results", ".json", 1)), "[\n]\n"
        )
        self._append_offset = 1

    def add_result(self, result: Result) -> None:
        assert self.results_file
        self.write_file(
            self.iter_numbered_names(f"aiwc_{result.kernel}", ".csv", result.launch["invocation"]),
            format_original_csv(result),
        )
        entry = ("," if self._append_offset > 1 else "") + "\n" + json.dumps(result.to_dict())
        with self.translate_errors(), self.results_file.open("r+b", buffering=0) as file:
            try:
                os.posix_fallocate(file.fileno(), self._append_offset, len(entry) + 3)
            except OSError:
                file.truncate(self._append_offset + 3)
                raise
            os.pwrite(file.fileno(), f"{entry}\n]\n".encode(), self._append_offset)
        self._append_offset += len(entry)

    def update_results(self, update: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Replace each stored result with what `update` returns for it. The file has one result on each line."""
        assert self.results_file
        with atomic_write(self.results_file) as temporary, self.results_file.open() as old, temporary.open("w") as new:
            for line in old:
                entry = line.rstrip(",\n")
                new.write(json.dumps(update(json.loads(entry))) + line[len(entry) :] if entry[0] == "{" else line)

    def add_transfers(self, kernels: Iterable[KernelStatistics]) -> None:
        to_device, to_host = Counter[str](), Counter[str]()
        for statistics in kernels:
            to_device[statistics.name] += statistics.to_device
            to_host[statistics.name] += statistics.to_host
        rows = [f"transfer: host to device,{name},{count}\n" for name, count in to_device.items() if count]
        rows += [f"transfer: device to host,{name},{count}\n" for name, count in to_host.items() if count]
        self.write_file(
            self.iter_numbered_names("aiwc_memory_transfers", ".csv"), "".join(["metric,kernel,count\n", *rows])
        )


class LaunchDirectory(OutputDirectory):
    def add_launch(self, launch: Launch, number: int) -> Path:
        names = self.iter_numbered_names(launch.kernel, ".toml", number)
        path = self.write_file((name for name in names if not (self.path / name).with_suffix(".npz").exists()), "")
        try:
            save_launch(launch, path)
        except BaseException:
            path.unlink()
            raise
        return path
