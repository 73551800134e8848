"""Has the MLflow server judge every trace that reaches its default experiment.

MLflow's pages can do the same. Its online judges call a model through its gateway,
so this makes an endpoint there first, from OPENAI_BASE_URL and OPENAI_API_KEY.
"""

import os
from typing import Literal

import mlflow
from mlflow.entities import GatewayEndpointModelConfig, GatewayModelLinkageType
from mlflow.genai import make_judge
from mlflow.genai.scorers import ScorerSamplingConfig
from mlflow.tracking._tracking_service.utils import _get_store

mlflow.set_tracking_uri(os.environ.get("MLFLOW_TRACKING_URI", "http://localhost:5000"))

# The gateway has no public client yet.
gateway = _get_store()
secret = gateway.create_gateway_secret(
    "openai",
    {"api_key": os.environ["OPENAI_API_KEY"]},
    provider="openai",
    auth_config={
        "api_base": os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
    },
)
model = gateway.create_gateway_model_definition(
    "judge", secret.secret_id, "openai", "gpt-4o-mini"
)
primary = GatewayEndpointModelConfig(
    model.model_definition_id, GatewayModelLinkageType.PRIMARY
)
gateway.create_gateway_endpoint("judge", [primary], usage_tracking=False)

judge = make_judge(
    name="helpful",
    instructions="Does {{ outputs }} help the customer who asked {{ inputs }}?",
    feedback_value_type=Literal["yes", "no"],
    model="gateway:/judge",
)
judge.register(experiment_id="0").start(
    experiment_id="0", sampling_config=ScorerSamplingConfig(sample_rate=1.0)
)
print("MLflow now judges every trace that it gets")
