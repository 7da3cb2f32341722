"""One run of `diffbody edit`: it plans the files, hands out the photos, and tells what happened."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

from tqdm import tqdm

from .. import notices
from ..perception import networks
from .arguments import QUALITY
from .inputs import Inputs, photos_at, with_absolute_paths
from .messages import say, show_path
from .outputs import Naming, check_absent, plan_outputs, plan_sheet
from .pool import performed
from .sheet import Card, Row, page
from .shoot import shared_fits
from .work import Event, Task
from .writing import FORMATS, check_writable, write_text


class Batch:
    """Making one checks all that can be checked before any photo is read."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments = (
            with_absolute_paths(arguments) if arguments.cluster else arguments
        )
        photos = [photo for path in arguments.photos for photo in photos_at(path)]
        self.inputs = Inputs(arguments)
        self.inputs.check_count(len(photos))
        naming = Naming(**{field.name: vars(arguments)[field.name] for field in fields(Naming)})
        labels = [variant.label for variant in self.inputs.variants]
        plan = plan_outputs(photos, labels, naming, self.inputs.paths)
        self.tasks = [Task(photo, index, plan[index]) for index, photo in enumerate(photos)]
        self.sheet = plan_sheet(naming, len(photos) * len(labels), (*photos, *self.inputs.paths))
        if not (arguments.overwrite or arguments.skip_existing):
            files = [path for outputs in plan for output in outputs for path in output.files]
            check_absent([*files, *filter(None, [self.sheet])])

    def run(self) -> int:
        """Write the results, and give the number of failures."""
        skip, each = self.arguments.skip_existing, len(self.inputs.variants)
        tasks = [task for task in self.tasks if any(output.due(skip) for output in task.outputs)]
        for line in self.inputs.faults:
            say(line)
        if len(tasks) < len(self.tasks) and each:
            say(f"Skipped {len(self.tasks) - len(tasks)} photos whose results exist.")
        if tasks:
            check_writable(tasks[0].outputs[0].picture.parent)
            for line in self._notes():
                say(line)
            if not self.arguments.cluster:
                self._download()
            if self.arguments.same_person:  # with the skipped photos, for the same body as before
                photos = tqdm(
                    [task.photo for task in self.tasks], "Fitting", disable=None, leave=False
                )
                fits = shared_fits(photos, self.inputs)
                tasks = [replace(task, fit=fits.get(task.index)) for task in tasks]
        events = list(self._told(tasks))
        if self.sheet:
            self._write_sheet(self.sheet, events)
        failures = len(self.inputs.faults) + sum(bool(event.fault) for event in events)
        if failures and len(tasks) * each > 1:
            say(f"{failures} failed, as said above.")
        return failures

    def _told(self, tasks: Sequence[Task]) -> Iterator[Event]:
        """Each event, once the user has it."""
        skip = self.arguments.skip_existing
        due = {t.photo: sum(bool(output.due(skip)) for output in t.outputs) for t in tasks}
        with (
            tqdm(total=sum(due.values()), unit="picture", disable=None, leave=False) as bar,
            closing(performed(tasks, self.inputs)) as events,
        ):
            for event in events:
                if event.written:
                    show_path(event.written)
                about = str(event.photo)
                if event.output and len(self.inputs.variants) > 1:
                    about += f" for {event.output.picture.name}"
                for line in filter(None, (*event.notes, event.fault)):
                    say(line, about)
                bar.update(1 if event.output else due[event.photo] * bool(event.fault))
                yield event

    def _download(self) -> None:
        models = self.inputs.models
        for file in networks.ALL:
            if not (models.folder / file.name).is_file():
                with tqdm(desc=file.name, unit="B", unit_scale=True, disable=None) as bar:

                    def progress(done: int, total: int, bar: tqdm = bar) -> None:
                        bar.total = total
                        bar.update(done - bar.n)

                    replace(models, progress=progress).path(file)

    def _notes(self) -> list[str]:
        """About the run as a whole."""
        arguments, chart = self.arguments, self.inputs.chart
        edits = [variant.values for variant in self.inputs.variants]
        lines = notices.unheeded(edits, bool(arguments.pose_from), has_size=bool(chart))
        lines += notices.about_chart(chart, self.inputs.settings.facts) if chart else []
        lines += [notices.ONE_PHOTO] * (arguments.same_person and len(self.tasks) == 1)
        lines += ["`fps` has no effect, since there is no clip."] * (
            arguments.fps > 0 and not self.inputs.poses.clips
        )
        kinds = {FORMATS[each.picture.suffix[1:].lower()] for each in self.tasks[0].outputs}
        if arguments.quality != QUALITY.default:
            lossless = kinds - {"JPEG", "WEBP", "MP4"}
            lines += [f"`quality` has no effect, since {kind} is lossless." for kind in lossless]
        return lines

    def _write_sheet(self, path: Path, events: Sequence[Event]) -> None:
        if os.path.lexists(path) and not self.arguments.overwrite:
            say("It is from an earlier run. Delete it to have a new one made.", str(path))
            return
        by_output = {event.output: event for event in events if event.output}
        by_photo = {event.photo: event for event in events if not event.output}
        rows = []
        for task in self.tasks:
            cards, whole = [], by_photo.get(task.photo, Event(task.photo))
            for variant, output in zip(self.inputs.variants, task.outputs, strict=True):
                event = by_output.get(output, Event(task.photo, fault=whole.fault))
                title = variant.size.name if variant.size else variant.label.removeprefix("__")
                notes = (*whole.notes, *event.notes)
                cards.append(Card(output.picture, title, notes, event.fault, event.proof))
            rows.append(Row(task.photo, cards))
        write_text(page(rows, [*self.inputs.faults, *self._notes()]), path)
        show_path(path)
