"""The networks between the fields' embeddings and the logits."""

from fscd.models.networks.dcn import DCN
from fscd.models.networks.mlp import MLP
from fscd.models.networks.network import Network, Terms
from fscd.models.networks.own import Builder, Own
from fscd.models.networks.two_tower import TwoTower
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.encoding import Encoding


def builder_for(spec: ModelSpec) -> Builder | None:
    """The user's own function, if the model is built by one."""
    is_own = spec.architecture.is_own and not spec.two_tower
    return Builder(spec.architecture.network) if is_own else None


def build(
    spec: ModelSpec, encoding: Encoding, terms: Terms, builder: Builder | None, seed: int
) -> Network:
    shape, heads = spec.architecture, spec.goal.trained_heads
    if spec.two_tower:
        return TwoTower(terms, shape.layers, heads, seed)
    if builder:
        return Own(terms, encoding, builder, heads, seed)
    if shape.network == "dcn":
        return DCN(terms, encoding.names, shape, heads, seed)
    return MLP(terms, shape.layers, heads, seed)
