"""ONNX: writing an actor as a model that Unity loads, Unity's rules for a model, and playing a model's file."""
