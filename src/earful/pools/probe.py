"""A window that any working engine can transcribe. It tells a broken engine from bad audio."""

import numpy as np

from earful.request.options import Options
from earful.window import SAMPLE_RATE, Window


def probe_window() -> Window:
    return Window(np.zeros(SAMPLE_RATE, np.float32), Options(temperature_inc=0.0))
