"""The generated code is current, matches TensorBoard's on the wire, and loads beside other libraries."""

import importlib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OURS = [f"sparksummary._proto.{path.stem}_pb2" for path in sorted(ROOT.glob("proto/*.proto"))]
THEIRS = [
    "tensorboard.compat.proto.event_pb2",
    "tensorboard.compat.proto.config_pb2",
    "tensorboard.plugins.hparams.plugin_data_pb2",
    "tensorboard.plugins.custom_scalar.layout_pb2",
    "tensorboardX",
]
FIRST_PRIVATE_FIELD = 2001


def run(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


@pytest.mark.compat
def test_the_generated_code_is_current():
    script = runpy.run_path(str(ROOT / "proto" / "generate.py"))
    assert script["digests"]() == script["STAMP"].read_text(), "run `python proto/generate.py`"


@pytest.mark.compat
def test_everything_imports_without_the_heavy_libraries():
    loaded = run(f"import sys, sparksummary, {', '.join(OURS)}; print(*sys.modules)").decode().split()
    assert set(OURS) <= set(loaded)
    assert not {"pyarrow", "pyspark", "pandas", "tensorboard", "tensorflow"} & set(loaded)


@pytest.mark.parametrize("modules", [OURS + THEIRS, THEIRS + OURS], ids=["ours-first", "theirs-first"])
def test_events_pass_between_libraries_in_either_import_order(modules):
    code = f"""
import {", ".join(modules)}
data = sparksummary._proto.event_pb2.Event(step=7, exact_value=0.1).SerializeToString()
for package in (tensorboard.compat.proto, tensorboardX.proto):
    event = package.event_pb2.Event.FromString(data)
    print(event.step, sparksummary._proto.event_pb2.Event.FromString(event.SerializeToString()).exact_value)
"""
    assert run(code).split() == [b"7", b"0.1"] * 2


def repeats(field):
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED


def differences(ours, theirs, seen):
    if ours.full_name in seen:
        return
    seen.add(ours.full_name)
    for field in ours.fields:
        other = theirs.fields_by_number.get(field.number)
        if field.number >= FIRST_PRIVATE_FIELD:
            if other is not None:
                yield f"{field.full_name} is taken"
        elif other is None or (field.name, repeats(field)) != (other.name, repeats(other)):
            yield f"{field.full_name} is not theirs"
        elif field.type != other.type:
            if (field.type, other.type) != (field.TYPE_BYTES, field.TYPE_MESSAGE):  # kept undecoded
                yield f"{field.full_name} has another type"
        elif field.message_type:
            yield from differences(field.message_type, other.message_type, seen)
        elif field.enum_type:
            known = {(value.name, value.number) for value in other.enum_type.values}
            yield from (v.name for v in field.enum_type.values if (v.name, v.number) not in known)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ("event", "compat.proto.event", "Event"),
        ("graph", "compat.proto.graph", "GraphDef"),
        ("graph", "compat.proto.config", "RunMetadata"),
        ("hparams", "plugins.hparams.plugin_data", "HParamsPluginData"),
        ("layout", "plugins.custom_scalar.layout", "Layout"),
        ("plugins", "plugins.mesh.plugin_data", "MeshPluginData"),
        ("plugins", "plugins.pr_curve.plugin_data", "PrCurvePluginData"),
        ("plugins", "plugins.projector.projector_config", "ProjectorConfig"),
    ],
)
def test_every_field_is_as_tensorboard_declares_it(ours, theirs, message):
    modules = f"sparksummary._proto.{ours}_pb2", f"tensorboard.{theirs}_pb2"
    descriptors = [getattr(importlib.import_module(module), message).DESCRIPTOR for module in modules]
    assert list(differences(*descriptors, set())) == []
