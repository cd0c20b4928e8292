"""`models.config`, which tells TF Serving every model in a serving folder."""

from collections.abc import Mapping

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from fscd.components.io import store

_HEADER = "# Written by fscd, which replaces it on every push.\n"


def write(root: str, pinned: Mapping[str, int | None]) -> None:
    """Lists these model names, each with the one version to serve, or None for the highest."""
    config = ModelServerConfig()
    for name, number in pinned.items():
        model = config.model_config_list.config.add(
            name=name, base_path=f"{root}/{name}", model_platform="tensorflow"
        )
        if number is not None:
            model.model_version_policy.specific.versions.append(number)
    uri, text = f"{root}/models.config", _HEADER + text_format.MessageToString(config)
    if store.exists(uri) and not store.read(uri).startswith(_HEADER.encode()):
        uri = f"{root}/fscd-models.config"  # The other file is the user's own.
    if not store.exists(uri) or store.read(uri) != text.encode():
        store.write(uri, text)
