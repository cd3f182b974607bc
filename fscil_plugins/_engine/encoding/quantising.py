"""Rewrites an ONNX graph so that its products with weight matrices run in int8.

Transformers have a few tokens whose activations are hundreds of times the others'. One scale for a whole image, as
ONNX Runtime's own quantiser uses, would round the other tokens to zero. So each token gets its own scale here.
"""

import numpy as np
import onnx_ir as ir

_LARGEST_INT8 = 127
_TINY = np.float32(1e-20)  # This stands in for the scale of a token or a column that is all zero.


def quantise_products(graph: ir.Graph) -> None:
    """Replace each product of activations and a constant matrix. Attention and convolutions stay in fp32."""
    for node in list(graph):
        if _is_plain_product(node) and (weights := _constant_matrix(node)) is not None:
            _replace_product(graph, node, weights)
    for name, value in list(graph.initializers.items()):
        if not value.uses() and not value.is_graph_output():
            del graph.initializers[name]


def quantise_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix `[inputs, outputs]` in int8, and the scale of each column.

    A CPU without VNNI adds the products of two neighbouring rows in 16 bits, and cuts off what doesn't fit. The scales
    keep each such pair within that range for any activations, so that every CPU computes the same integers.
    """
    pairs = np.pad(weights, [(0, len(weights) % 2), (0, 0)]).reshape(-1, 2, weights.shape[1])
    largest_pair = np.maximum(pairs.clip(min=0).sum(axis=1), -pairs.clip(max=0).sum(axis=1)).max(axis=0)
    scales = np.maximum(largest_pair / _LARGEST_INT8, _TINY)
    return np.round(weights / scales).astype(np.int8), scales


def _is_plain_product(node: ir.Node) -> bool:
    """A linear layer is exported as a MatMul if it works on tokens, and as a Gemm if it works on vectors."""
    if node.op_type != "Gemm":
        return node.op_type == "MatMul"
    attributes = node.attributes
    factors = attributes.get_float("alpha", 1.0), attributes.get_float("beta", 1.0)
    return factors == (1.0, 1.0) and not attributes.get_int("transA", 0)


def _constant_matrix(product: ir.Node) -> np.ndarray | None:
    """Return the product's second factor, if that is a matrix of fp32 weights, or the transpose of one."""
    factor = product.inputs[1]
    assert factor is not None
    producer = factor.producer()
    is_transposed = producer is not None and producer.op_type == "Transpose"
    source = producer.inputs[0] if producer is not None and is_transposed else factor
    constant = source.const_value if source is not None else None
    if constant is None or constant.dtype != ir.DataType.FLOAT or len(constant.shape) != 2:
        return None
    matrix = constant.numpy().T if is_transposed else constant.numpy()
    return matrix.T if product.attributes.get_int("transB", 0) else matrix


def _replace_product(graph: ir.Graph, product: ir.Node, weights: np.ndarray) -> None:
    activations, old_result = product.inputs[0], product.outputs[0]
    assert activations is not None
    tape = ir.tape.Tape()

    def constant(name: str, array: np.ndarray) -> ir.Value:
        value = tape.initializer(ir.tensor(np.asarray(array, order="C")), f"{old_result.name}.{name}")
        graph.register_initializer(value)
        return value

    integer_weights, weight_scales = quantise_weights(weights)
    largest = tape.op("ReduceMax", [tape.op("Abs", [activations]), constant("last_axis", np.array([-1]))])
    token_scales = tape.op("Add", [largest, constant("tiny", np.array(_TINY))])
    levelled = tape.op("Div", [activations, token_scales])

    # ONNX Runtime fuses these five operations into one.
    integers, step, zero = tape.op_multi_out("DynamicQuantizeLinear", [levelled], num_outputs=3)
    sums = tape.op("MatMulInteger", [integers, constant("weights", integer_weights), zero])
    scales = tape.op("Mul", [step, constant("scales", weight_scales)])
    levelled_result = tape.op("Mul", [tape.op("Cast", [sums], {"to": ir.DataType.FLOAT}), scales])

    result = tape.op("Mul", [levelled_result, token_scales])
    if len(product.inputs) > 2 and (bias := product.inputs[2]):
        result = tape.op("Add", [result, bias])
    transposition = product.inputs[1].producer() if product.inputs[1] else None
    ir.convenience.replace_nodes_and_values(graph, product, [product], tape.nodes, [old_result], [result])
    if transposition and not transposition.outputs[0].uses():
        graph.remove(transposition, safe=True)
