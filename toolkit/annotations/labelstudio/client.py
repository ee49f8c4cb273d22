"""One Label Studio project, through label-studio-sdk, with errors that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import orjson

from toolkit.annotations.outline import CLASSES
from toolkit.base import extras, files
from toolkit.base.errors import ToolkitError

Json = dict[str, Any]
# The editor offers only the predictions of the project's one model version.
MODEL_VERSION = "branch-toolkit"
_TIMEOUT_S = 300


class Server:
    """A connection, by a legacy token or a personal access token."""

    def __init__(self, url: str, token: str) -> None:
        extras.require("label_studio_sdk", "annotate")
        import httpx
        from label_studio_sdk import LabelStudio

        self.url = url.rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise ToolkitError(f"--url {url} is no web address: start it with https:// or http://.")
        with self.errors():
            is_local = urlsplit(self.url).hostname in ("127.0.0.1", "localhost")
            self.http = httpx.Client(timeout=httpx.Timeout(_TIMEOUT_S, connect=10), trust_env=not is_local)
            self.sdk = LabelStudio(
                base_url=self.url, api_key=token.strip(), httpx_client=self.http, timeout=_TIMEOUT_S
            )

    @contextmanager
    def errors(self) -> Iterator[None]:
        import httpx
        from label_studio_sdk.core.api_error import ApiError

        try:
            yield
        except (ApiError, httpx.HTTPStatusError) as error:
            status = error.status_code if isinstance(error, ApiError) else error.response.status_code
            body = error.body if isinstance(error, ApiError) else error.response.text
            if status in (401, 403):
                raise ToolkitError(
                    f"{self.url} refuses the token: copy a valid one from Account & Settings there, "
                    "and check that it may use this project."
                ) from error
            raise ToolkitError(
                f"{self.url} answered {status}: check that this is Label Studio's own address, without "
                f"/projects, and that the project exists. It said: {str(body)[:200]}"
            ) from error
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise ToolkitError(
                f"{self.url} does not answer as Label Studio ({error}): check the address and that it "
                "is running, then run this again."
            ) from error

    def find_project(self, mark: str) -> "Project | None":
        """The oldest project whose description holds `mark`."""
        with self.errors():
            numbers = [found.id for found in self.sdk.projects.list() if mark in (found.description or "")]
        return Project(self, min(numbers)) if numbers else None

    def create_project(self, title: str, mark: str) -> "Project":
        resources = package_files(__package__)
        with self.errors():
            created = self.sdk.projects.create(
                title=f"Wood in {title}"[:50],
                description=f"Branch outlines. `bt annotate` finds this project by the mark {mark}",
                label_config=(resources / "config.xml").read_text(encoding="utf-8"),
                expert_instruction=(resources / "instructions.html").read_text(encoding="utf-8"),
                model_version=MODEL_VERSION,
                show_collab_predictions=True,
            )
        return Project(self, created.id)


class Project:
    """Tasks are plain data, as in Label Studio's JSON export."""

    def __init__(self, server: Server, number: int) -> None:
        self.server, self.number, self._sdk = server, number, server.sdk
        with server.errors():
            self._settings = self._sdk.projects.get(id=number)

    @property
    def url(self) -> str:
        return f"{self.server.url}/projects/{self.number}/data"

    def polygon_tool(self) -> tuple[str, str]:
        """The names of the polygon control that has our classes, and of the image it draws on."""
        for name, control in (self._settings.parsed_label_config or {}).items():
            if control["type"].lower() == "polygonlabels" and set(CLASSES) <= set(control["labels"]):
                return name, control["to_name"][0]
        raise ToolkitError(
            f"{self.url} has no PolygonLabels tool with the labels {' and '.join(CLASSES)}: add one in the "
            "project's settings, or leave out --project to get a project that has."
        )

    def tasks(self) -> list[Json]:
        """Every task, with its annotations and drafts."""
        with self.server.errors():
            chunks = self._sdk.projects.exports.download_sync(
                id=self.number, export_type="JSON", download_all_tasks=True
            )
            return sorted(orjson.loads(b"".join(chunks)), key=lambda task: task["id"])

    def refreshed(self, task: Json) -> Json:
        """The task with the annotations that it has now."""
        with self.server.errors():
            annotations = self._sdk.annotations.list(id=task["id"])
        return task | {
            "annotations": [annotation.model_dump(mode="json", warnings=False) for annotation in annotations]
        }

    def upload(self, image: Path, name: str) -> Json:
        """Makes a task of an image file."""
        with self.server.errors():
            # The SDK imports tasks, but no files.
            reply = self.server.http.post(
                f"{self.server.url}/api/projects/{self.number}/import",
                params={"return_task_ids": "true"},
                headers=self._sdk.get_auth_headers(),
                files={"file": (name, files.read_bytes(image))},
            )
            (number,) = reply.raise_for_status().json()["task_ids"]
            return {"id": number, "data": self._sdk.tasks.get(id=number).data, "annotations": []}

    def add_columns(self, task: Json, columns: Json) -> None:
        """Gives a task those that it lacks, to sort and filter by."""
        if missing := {name: value for name, value in columns.items() if name not in task["data"]}:
            with self.server.errors():
                self._sdk.tasks.update(id=task["id"], data=task["data"] | missing)

    def suggest(self, task: Json, result: list[Json], score: float | None) -> None:
        """Sets our one prediction of a task. Annotations, and others' predictions, stay as they are."""
        with self.server.errors():
            ours = [
                p for p in self._sdk.predictions.list(task=task["id"]) if p.model_version == MODEL_VERSION
            ]
            if ours:
                self._sdk.predictions.update(id=ours[0].id, task=task["id"], result=result, score=score)
            else:
                self._sdk.predictions.create(
                    task=task["id"], result=result, score=score, model_version=MODEL_VERSION
                )
            if not self._settings.model_version:
                self._sdk.projects.update(id=self.number, model_version=MODEL_VERSION)
                self._settings = self._sdk.projects.get(id=self.number)

    def annotate(self, task: Json, result: list[Json], ground_truth: bool) -> None:
        """Adds an annotation beside any that the task has."""
        with self.server.errors():
            self._sdk.annotations.create(id=task["id"], result=result, ground_truth=ground_truth)
