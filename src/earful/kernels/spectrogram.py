"""`Operations.spectrogram` in numpy. A GPU's supplier uses it too, for its float32."""

import numpy as np

from earful.kernels.interface import Analysis
from earful.models.mel import mel_energies
from earful.window import Floats


def spectrogram(padded: Floats, analysis: Analysis) -> Floats:
    logs = np.log(mel_energies(padded, analysis.taper, analysis.mel_bins) + analysis.least_energy)
    # A float32 mean of a constant band is slightly off, and the division would magnify that.
    centred = logs - logs.mean(axis=0, dtype=np.float64)
    deviations = centred.std(axis=0, ddof=1) + analysis.least_deviation
    return np.asarray(centred / deviations, np.float32)
