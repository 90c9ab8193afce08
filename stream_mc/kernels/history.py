"""For `reduction/learned.py`, until it imports from `kernels.classifier.history`."""

from stream_mc.kernels.classifier.history import MAX_ORDER as MAX_ORDER
