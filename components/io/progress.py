"""Tells the process that started a run what its steps are doing, since they may run apart."""

import json
import os

from absl import logging

VARIABLE = "FSCD_EVENTS"
"""Names a file to which events are added, one JSON object a line."""
STEP = "FSCD_STEP"
"""Names the step that this process is running."""


def send(**event: object) -> None:
    event["step"] = os.environ.get(STEP)
    logging.info("%s", event)
    if path := os.environ.get(VARIABLE):
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")


def say(text: str) -> None:
    """Shows a few words beside the running step."""
    send(event="progress", text=text)
