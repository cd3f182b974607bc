"""Encodes class names with the text sides of some backbones, and each sentence only once."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from loguru import logger
from torch import Tensor

from ..._common.cache import CacheEntry
from ..._common.digests import digest_of
from ..._common.errors import FscilError, listing
from ..._common.progress import progress
from ..._common.streams import chunks
from ..._plugins.composition import Composition
from ..._plugins.text_backbone import TextBackbone, sentences_for
from ..names import NameFeatures
from ..networks.branch import Branch
from ..networks.network import Network
from .feature_store import FeatureStore
from .probe_image import probes_agree

_SENTENCES_AT_ONCE = 32


def text_side_of(branch: Branch) -> TextBackbone | None:
    plugin = branch.backbone.plugin
    with branch.backbone.named_in_errors("has_text"):
        return plugin if isinstance(plugin, TextBackbone) and plugin.has_text(branch.weights) else None


def check_text_sides(composition: Composition, branches: Sequence[Branch], given: NameFeatures) -> None:
    """Refuse a classifier that needs the names' features and can't get them. `given` came with the data."""
    for classifier in composition.readers_of_names:
        if not branches and not given.by_name:
            raise FscilError(
                f"'{classifier.alias}' needs the features of the class names, and the data has only its images'. Write "
                "it with `fscil features`, and a backbone that has a text side, such as siglip2."
            )
        own = composition.backbone_trained_by(classifier)
        if branches and not any(map(text_side_of, branches if own is None else [branches[own]])):
            raise FscilError(f"'{classifier.alias}' needs a backbone with a text side, such as siglip2. Add one.")
    for branch in branches if composition.readers_of_names else ():
        if plugin := text_side_of(branch):
            with branch.backbone.named_in_errors("reading its sentences"):
                sentences_for(plugin, [])


def with_names(known: NameFeatures, names: Sequence[str], networks: Sequence[Network]) -> NameFeatures:
    """Return the known features, with those of the names that they lack."""
    new = [name for name in names if name not in known.by_name]
    if not new:
        return known
    if not networks:
        raise FscilError(
            f"The names {listing(new)} have no features, and this model has no text side that could make them. Give "
            "new classes in a file from `fscil features`."
        )
    # One known name is encoded again, so that a saved model never mixes the features of two text sides.
    probes = list(known.by_name)[:1]
    encoded = NameFeatures.from_rows([*probes, *new], [_encode_names(network, probes, new) for network in networks])
    for name in probes:
        if not probes_agree(torch.cat(list(encoded.by_name[name])), torch.cat(list(known.by_name[name]))):
            raise FscilError(
                f"The name '{name}' now gets other features than when the model was fitted. Restore the descriptions "
                "and the libraries that it was fitted with, or give it its photos again with `fscil sync`."
            )
    return known.joined(encoded)


def _encode_names(network: Network, probes: list[str], new: list[str]) -> Tensor:
    """Return a unit vector for each name, or rows without columns if the backbone has no text side."""
    backbone, plugin = network.branch.backbone, text_side_of(network.branch)
    if plugin is None:
        return torch.zeros(len(probes) + len(new), 0, device="cpu")
    with backbone.named_in_errors("encoding the class names"):
        groups_by_name = sentences_for(plugin, [*probes, *new])
        sentences = [sentence for groups in groups_by_name for group in groups for sentence in group]
        vectors = _encode_sentences(network, plugin, list(dict.fromkeys(sentences)))
    lacking = [name for name, groups in zip(new, groups_by_name[len(probes) :], strict=True) if len(groups) == 1]
    if plugin.descriptions and lacking:
        logger.warning("{} has no descriptions of {}.", plugin.descriptions, listing(lacking))

    def direction(parts: Sequence[Tensor]) -> Tensor:
        return F.normalize(F.normalize(torch.stack(list(parts)), dim=1).mean(0), dim=0)

    return torch.stack(
        [direction([direction([vectors[one] for one in group]) for group in groups]) for groups in groups_by_name]
    )


def _encode_sentences(network: Network, plugin: TextBackbone, sentences: list[str]) -> dict[str, Tensor]:
    """They are few beside the images, so they are always encoded in fp32."""
    branch, device = network.branch, network.hardware.device
    files = [branch.backbone.plugin_class.content_of(file) for file in plugin.text_files(branch.weights)]
    key = digest_of("text", branch.backbone.recipe, branch.weights_digest, files, device.type)
    store = FeatureStore(CacheEntry("features", key, network.fresh_token))
    digests = {sentence: hashlib.sha256(ascii(sentence).encode()).hexdigest() for sentence in sentences}
    with store.turn_to_encode():
        vectors = store.read(digests.values())
        if new := [sentence for sentence in sentences if digests[sentence] not in vectors]:
            logger.info("Encoding {} sentences with {}", len(new), branch.alias)
            with network.encoding(), torch.no_grad(), progress("Encoding the class names", len(new)) as advance:
                encode = plugin.build_text(branch.weights, device)
                for chunk in chunks(new, _SENTENCES_AT_ONCE):
                    rows = _checked(encode(chunk), len(chunk), branch.weights.dimensions)
                    made = {digests[sentence]: row for sentence, row in zip(chunk, rows, strict=True)}
                    store.write(made)
                    vectors |= made
                    advance(len(chunk))
    return {sentence: torch.tensor(vectors[digest], device="cpu") for sentence, digest in digests.items()}


def _checked(features: Tensor, sentences: int, dimensions: int) -> np.ndarray:
    if features.shape != (sentences, dimensions) or not features.isfinite().all():
        raise FscilError(
            f"Its text side must give finite features [sentences, dimensions] = {[sentences, dimensions]}, and gave "
            f"{list(features.shape)}."
        )
    return features.float().cpu().numpy()
