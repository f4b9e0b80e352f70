import pytest

from kubectl_safedebug import SafedebugError


def failure(function, *arguments, **keywords):
    """The error of ours that the call must raise."""
    with pytest.raises(SafedebugError) as caught:
        function(*arguments, **keywords)
    return caught.value
