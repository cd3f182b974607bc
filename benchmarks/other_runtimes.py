"""Times DINOv2-B in fp32 on one thread in several runtimes, and prints a Markdown table. It needs `openvino`.

The runtimes take turns, so that a change in the machine's load touches them alike.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import openvino
import timm
import torch
from torch import Tensor, nn

ROUNDS = 15


def runtimes_of(network: nn.Module, image: Tensor, graph: Path) -> dict[str, Callable[[], object]]:
    torch.onnx.export(network, (image,), graph, input_names=["image"], dynamo=True, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    in_openvino = openvino.Core().compile_model(graph, "CPU", settings)
    in_inductor = torch.compile(network, options={"freezing": True})
    return {
        "Eager torch": lambda: network(image),
        "Inductor": lambda: in_inductor(image),
        "ONNX Runtime": lambda: session.run(None, {"image": image.numpy()}),
        "OpenVINO": lambda: in_openvino(image.numpy()),
    }


def main() -> None:
    torch.set_num_threads(1)
    network = timm.create_model("vit_base_patch14_dinov2", img_size=224, num_classes=0).eval()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        runtimes = runtimes_of(network, torch.randn(1, 3, 224, 224), Path(folder, "graph.onnx"))
        seconds: dict[str, list[float]] = {name: [] for name in runtimes}
        for _ in range(ROUNDS):
            for name, encode in runtimes.items():
                started = time.perf_counter()
                encode()
                seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print("| Runtime | One image | Against eager torch |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {1000 * median:.0f} ms | {medians['Eager torch'] / median:.2f}x |")


if __name__ == "__main__":
    main()
