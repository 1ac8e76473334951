"""PyQt5 objects behind a wrapper that rejects what PythonQt rejects."""

import inspect
import os
import sys
import types

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PyQt5 import QtCore, QtGui, QtWidgets, sip

# PythonQt exposes the static method of this name instead.
_NON_PROPERTY = QtCore.QTimer, "singleShot"

_wrappers = {}


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    if isinstance(value, int) and not isinstance(value, bool):
        return int(value)
    if not isinstance(value, sip.simplewrapper):
        return value
    if id(value) not in _wrappers:
        _wrappers[id(value)] = PythonQtObject(value)
    return _wrappers[id(value)]


def unwrap(value):
    if isinstance(value, os.PathLike) or type(value).__module__ == "numpy":
        raise ValueError(f"PythonQt does not accept {type(value).__name__}")
    return value.raw if isinstance(value, PythonQtObject) else value


def wrap_function(function):
    def call(*arguments):  # positional only
        return wrap(function(*map(unwrap, arguments)))

    return call


class PythonQtObject:
    def __init__(self, raw):
        object.__setattr__(self, "raw", raw)

    def __getattr__(self, name):
        raw = self.raw
        if self._find_property(name):
            return wrap(raw.property(name))
        if name == "name":
            return raw.objectName()
        # Of Slicer's and CTK's own methods, only slots and invokables are exposed.
        if name in vars(type(raw)) and name not in getattr(raw, "INVOKABLE", [name]):
            raise AttributeError(f"{type(raw).__name__} has no attribute named '{name}'")
        member = getattr(raw, name)
        if isinstance(member, QtCore.pyqtBoundSignal):
            signature = member.signal[1:]
            return types.SimpleNamespace(connect=lambda slot: self.connect(signature, slot))
        return wrap_function(member)

    def __setattr__(self, name, value):
        meta_property = self._find_property(name)
        if not meta_property or not meta_property.isWritable():
            raise AttributeError(
                f"'{name}' is not a writable property of {type(self.raw).__name__}"
            )
        if not self.raw.setProperty(name, unwrap(value)):
            raise AttributeError(f"'{name}' does not accept {value!r}")

    def className(self):
        return self.raw.metaObject().className()

    def connect(self, signature, slot):
        """PythonQt returns False for a wrong signature; this raises."""
        name, _, parameter_types = signature.rstrip(")").partition("(")
        declared = signature in getattr(self.raw, "SIGNALS", ())
        if not declared and self.raw.metaObject().indexOfSignal(signature) < 0:
            raise ValueError(f"{type(self.raw).__name__} has no signal {signature}")
        argument_count = len(parameter_types.split(",")) if parameter_types else 0
        if inspect.isfunction(slot) or inspect.ismethod(slot):
            parameters = inspect.signature(slot).parameters.values()
            if not any(p.kind is p.VAR_POSITIONAL for p in parameters):
                argument_count = min(argument_count, len(parameters))

        def invoke_slot(*arguments):
            slot(*map(wrap, arguments[:argument_count]))

        getattr(self.raw, name).connect(invoke_slot)
        return True

    def _find_property(self, name):
        if isinstance(self.raw, QtCore.QObject) and (type(self.raw), name) != _NON_PROPERTY:
            meta = self.raw.metaObject()
            if (index := meta.indexOfProperty(name)) >= 0:
                return meta.property(index)
        return None


class PythonQtClass:
    def __init__(self, qt_class):
        self.qt_class = qt_class

    def __call__(self, *arguments):
        return wrap_function(self.qt_class)(*arguments)

    def __getattr__(self, name):
        member = getattr(self.qt_class, name)
        return wrap(member) if isinstance(member, int) else wrap_function(member)


def install_qt():
    """Make `import qt` provide one flat namespace."""
    qt = sys.modules["qt"] = types.ModuleType("qt")
    for module in (QtCore, QtGui, QtWidgets):
        for name, qt_class in vars(module).items():
            if name.startswith("Q") and isinstance(qt_class, type):
                setattr(qt, name, PythonQtClass(qt_class))
    return qt
