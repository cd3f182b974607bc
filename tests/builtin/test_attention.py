import torch

from builtin.references import attention_once_per_image
from fscil_builtin._attention import attention_logits, initial_weights


def test_the_shared_attention_equals_attention_run_once_per_image():
    generator = torch.Generator().manual_seed(0)
    weights = initial_weights(16, generator)
    for weight in weights.values():  # The initial biases, gains and shifts would hide mistakes in their terms.
        weight += 0.2 * torch.randn(weight.shape, generator=generator)
    prototypes = torch.randn(7, 16, generator=generator)
    features = torch.randn(5, 16, generator=generator)

    expected = attention_once_per_image(weights, prototypes, features)
    torch.testing.assert_close(attention_logits(weights, prototypes, features), expected, atol=1e-4, rtol=0)
