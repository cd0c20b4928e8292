"""Starts the pipeline on a Kubeflow Pipelines server."""

import contextlib
import json
import os
import ssl
import tempfile
from typing import Any

import kfp
import kfp_server_api
import urllib3

from fscd.pipeline.runners import kfp_dag
from fscd.schemas.config.config import Config
from fscd.schemas.errors import InputError

TOKEN = "FSCD_KUBEFLOW_TOKEN"


class _Client(kfp.Client):
    def get_kfp_healthz(self, sleep_duration: int = 0) -> Any:
        """kfp's own takes a refusal for silence, and tries again for 25 seconds."""
        return self._healthz_api.healthz_service_get_healthz()


def submit(
    config: Config,
    image: str,
    output: str | None,
    host: str,
    name: str,
    namespace: str | None = None,
    experiment: str = "fscd",
    cron: str | None = None,
) -> str:
    """Starts a run, or given `cron` a recurring one, and returns its id."""
    if cron and not cron.startswith("@") and len(cron.split()) != 6:
        raise InputError(f"--cron: Kubeflow takes six parts, seconds first, but got {cron!r}.")
    if not output:
        raise InputError("--output: name a folder of yours that the tasks can reach, as a URI.")
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/pipeline.yaml"
        kfp_dag.write(config, image, output, file)
        try:
            client = _Client(
                host,
                namespace=namespace or "kubeflow",
                existing_token=os.getenv(TOKEN),
                # The system's authorities, or those in SSL_CERT_FILE.
                ssl_ca_cert=ssl.get_default_verify_paths().cafile,
            )
            parent = client.create_experiment(experiment, namespace=namespace).experiment_id
            parent = _identifier(parent, host)
            # Caching is left unset, since any value would override the uncached tasks too.
            if not cron:
                return _identifier(client.run_pipeline(parent, name, file).run_id, host)
            recurring = client.create_recurring_run(
                parent,
                name,
                cron_expression=cron,
                pipeline_package_path=file,
                no_catchup=True,
                max_concurrency=1,
            )
            return _identifier(recurring.recurring_run_id, host)
        except kfp_server_api.ApiException as error:
            if not error.status:  # The client reports some failures of TLS in this way.
                raise _unreachable(host, error) from None
            hint = f" Set {TOKEN} and --namespace." * (error.status in (401, 403))
            raise InputError(
                f"--host: {host} answered {error.status} {error.reason}{_reason(error.body)}.{hint}"
            ) from None
        except (urllib3.exceptions.HTTPError, TimeoutError) as error:
            raise _unreachable(host, error) from None


def _identifier(answered: str | None, host: str) -> str:
    """The client reads any page that comes with status 200 as an answer with empty fields."""
    if not answered:
        raise InputError(
            f"--host: {host} answered with something other than Kubeflow's API, such as a login "
            f"page. Check the address, which often ends in /pipeline, and set {TOKEN}."
        )
    return answered


def _reason(body: str | bytes | None) -> str:
    """What the server said of a refusal, after a colon. A proxy's HTML page is left out."""
    text = body.decode(errors="replace") if isinstance(body, bytes) else body or ""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        text = str(json.loads(text)["message"])
    text = text.strip().rstrip(".")
    return f": {text[:1000]}" if text and not text.startswith("<") else ""


def _unreachable(host: str, error: Exception) -> InputError:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return InputError(
            f"--host: the certificate of {host} is not trusted. If your own authority signed it, "
            "set SSL_CERT_FILE to that authority's PEM file."
        )
    return InputError(f"--host: no Kubeflow Pipelines server answers at {host}.")
