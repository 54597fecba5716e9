"""Fetch ResNet-18 from Hugging Face, and write it beside this file as ONNX, with its labels.

The weights are timm's `resnet18.a1_in1k` (Apache-2.0). The graph is written here layer by layer,
so that a board needs no PyTorch.
"""

import json
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

HERE = Path(__file__).parent
weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
nodes = []


def layer(kind, *inputs, **attributes):
    nodes.append(helper.make_node(kind, inputs, [f"value{len(nodes)}"], **attributes))
    return nodes[-1].output[0]


def normalised_convolution(x, convolution, norm, stride):
    padding = weights[f"{convolution}.weight"].shape[-1] // 2
    x = layer("Conv", x, f"{convolution}.weight", strides=[stride] * 2, pads=[padding] * 4)
    statistics = ("weight", "bias", "running_mean", "running_var")
    return layer("BatchNormalization", x, *(f"{norm}.{name}" for name in statistics))


def block(x, name):
    shrinks = f"{name}.downsample.0.weight" in weights
    y = normalised_convolution(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1)
    y = normalised_convolution(layer("Relu", y), f"{name}.conv2", f"{name}.bn2", 1)
    if shrinks:
        x = normalised_convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
    return layer("Relu", layer("Add", x, y))


x = layer("Relu", normalised_convolution("images", "conv1", "bn1", 2))
x = layer("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
for stage in (1, 2, 3, 4):
    x = block(block(x, f"layer{stage}.0"), f"layer{stage}.1")
x = layer("Flatten", layer("GlobalAveragePool", x))
x = layer("Softmax", layer("Gemm", x, "fc.weight", "fc.bias", transB=1))

graph = helper.make_graph(
    nodes,
    "resnet18",
    [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
    [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 1000])],
    [numpy_helper.from_array(array, name) for name, array in sorted(weights.items()) if array.ndim],
)
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
onnx.save(model, HERE / "resnet18.onnx")

names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())
labels = [names["id2label"][str(number)] for number in range(1000)]
(HERE / "labels.json").write_text(json.dumps(labels))
