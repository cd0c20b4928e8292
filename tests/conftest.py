import os

import pytest
from hypothesis import HealthCheck, settings

# Cloud clients look for a metadata server unless they are told where it is.
os.environ.update(
    TF_USE_LEGACY_KERAS="1",
    # Tests run two at a time, and their models are too small to gain from more threads.
    TF_NUM_INTRAOP_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    TF_CPP_MIN_LOG_LEVEL="3",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    GCE_METADATA_HOST="127.0.0.1:9",
    GCE_METADATA_IP="127.0.0.1:9",
    GCE_METADATA_ROOT="127.0.0.1:9",
    CLOUD_STORAGE_EMULATOR_ENDPOINT="http://127.0.0.1:9",
    KUBECONFIG=os.devnull,
)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A finished run on `logs.shop`, with a catalogue. Tests must not change it."""
    from tests import logs, support

    folder = tmp_path_factory.mktemp("shop")
    return support.run(logs.shop_settings(folder), folder / "out")
