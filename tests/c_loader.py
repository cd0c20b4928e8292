"""Loads a SavedModel with TensorFlow's C++ loader, the one in TF Serving. It never imports fscd."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import meta_graph_pb2

_LIBRARY = ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))
_STRING_BYTES = 24  # sizeof(TF_TString)


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


def _call(name, *arguments, returns=c_void_p):
    function = getattr(_LIBRARY, name)
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def _tensor(array):
    is_text = array.dtype.kind in "OSU"
    size = array.size * _STRING_BYTES if is_text else array.nbytes
    kind = tf.string if is_text else tf.as_dtype(array.dtype)
    shape = (c_int64 * array.ndim)(*array.shape)
    tensor = _call("TF_AllocateTensor", kind.as_datatype_enum, shape, array.ndim, c_size_t(size))
    data = _call("TF_TensorData", tensor)
    if not is_text:
        ctypes.memmove(data, array.tobytes(), size)
    for index, text in enumerate(array.flat if is_text else []):
        place = c_void_p(data.value + index * _STRING_BYTES)
        _call("TF_StringInit", place)
        _call("TF_StringCopy", place, bytes(text), c_size_t(len(text)))
    return tensor


class Session:
    def __init__(self, folder, threads=0):
        self.status, self.graph = _call("TF_NewStatus"), _call("TF_NewGraph")
        options, meta = _call("TF_NewSessionOptions"), _call("TF_NewBuffer")
        config = tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads
        ).SerializeToString()
        _call("TF_SetConfig", options, config, c_size_t(len(config)), self.status)
        tags = (c_char_p * 1)(b"serve")
        self.session = self._checked(
            "TF_LoadSessionFromSavedModel",
            options,
            None,
            str(folder).encode(),
            tags,
            1,
            self.graph,
            meta,
        )
        buffer = ctypes.cast(meta, POINTER(_Buffer)).contents
        graph = meta_graph_pb2.MetaGraphDef.FromString(ctypes.string_at(buffer.data, buffer.length))
        self.signatures = graph.signature_def

    def _checked(self, name, *arguments):
        result = _call(name, *arguments, self.status)
        if _call("TF_GetCode", self.status, returns=c_int):
            raise RuntimeError(_call("TF_Message", self.status, returns=c_char_p).decode())
        return result

    def _output(self, info):
        name, index = info.name.split(":")
        return _Output(_call("TF_GraphOperationByName", self.graph, name.encode()), int(index))

    def prepare(self, signature, inputs):
        """A function that scores these inputs, which are already tensors, as in a server."""
        definition, count = self.signatures[signature], len(inputs)
        assert set(inputs) == set(definition.inputs)
        feeds = (_Output * count)(*(self._output(definition.inputs[name]) for name in inputs))
        values = (c_void_p * count)(*map(_tensor, inputs.values()))
        fetch = self._output(definition.outputs["score"])

        def score():
            result = c_void_p()
            self._checked(
                "TF_SessionRun",
                self.session,
                None,
                feeds,
                values,
                count,
                byref(fetch),
                byref(result),
                1,
                None,
                0,
                None,
            )
            size = _call("TF_TensorByteSize", result, returns=c_size_t)
            scores = np.frombuffer(
                ctypes.string_at(_call("TF_TensorData", result), size), np.float32
            )
            _call("TF_DeleteTensor", result)
            return scores

        return score
