"""The stand-in host must reject what PythonQt rejects, or the other tests prove nothing."""

import pytest
import slicer

INVALID_CALLS = {
    "property called": (lambda qt: qt.QLabel("a").text(), TypeError),
    "new attribute": (lambda qt: setattr(qt.QLabel("a"), "unknown", 1), AttributeError),
    "keyword argument": (lambda qt: qt.QLabel(text="a"), TypeError),
    "unknown signal": (lambda qt: qt.QLabel("a").connect("clicked()", print), ValueError),
    "qMRML setter": (lambda qt: slicer.qMRMLNodeComboBox().setNoneEnabled(True), AttributeError),
    "PyQt name": (lambda qt: qt.pyqtSignal, AttributeError),
}


@pytest.mark.parametrize("name", INVALID_CALLS)
def test_call_invalid_in_pythonqt_raises(name):
    import qt

    call, expected_error = INVALID_CALLS[name]
    with pytest.raises(expected_error):
        call(qt)
