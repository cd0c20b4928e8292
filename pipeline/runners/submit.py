"""Starts the pipeline on a Kubeflow Pipelines server."""

import os
import tempfile

import kfp
import kfp_server_api
import urllib3

from fscd.pipeline.runners import kfp_dag
from fscd.schemas.config.config import Config
from fscd.schemas.errors import InputError

TOKEN = "FSCD_KUBEFLOW_TOKEN"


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
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/pipeline.yaml"
        kfp_dag.write(config, image, output, file)
        try:
            client = kfp.Client(
                host, namespace=namespace or "kubeflow", existing_token=os.getenv(TOKEN)
            )
            parent = client.create_experiment(experiment, namespace=namespace).experiment_id
            # Caching is left unset, since any value would override the uncached tasks too.
            if not cron:
                return client.run_pipeline(parent, name, file).run_id
            recurring = client.create_recurring_run(
                parent,
                name,
                cron_expression=cron,
                pipeline_package_path=file,
                no_catchup=True,
                max_concurrency=1,
            )
            return recurring.recurring_run_id
        except kfp_server_api.ApiException as error:
            hint = f" Set {TOKEN} and --namespace." * (error.status in (401, 403))
            raise InputError(
                f"--host: {host} answered {error.status} {error.reason}.{hint}"
            ) from None
        except (urllib3.exceptions.HTTPError, TimeoutError):
            raise InputError(f"--host: no Kubeflow Pipelines server answers at {host}.") from None
